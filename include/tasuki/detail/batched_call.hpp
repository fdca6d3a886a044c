#pragma once

#include <memory>
#include <new>
#include <span>
#include <tasuki/detail/arguments.hpp>
#include <tuple>
#include <type_traits>
#include <vector>

namespace tasuki::detail {

/// Stands for any member in an initialiser that is never evaluated.
struct any_member {
  template <class T>
  operator T() const;
};

template <class Item, class... Members>
concept begins_with = requires(Members&... members) { Item{members...}; };

/// Either shows that, and few structs without one lack both.
template <class Item>
concept holds_no_reference = std::is_standard_layout_v<Item> || std::is_copy_assignable_v<Item>;

/// Stands for a range of buffers in an item. Host and device can both read the table that it points to.
template <class T>
struct span_table {
  const device_span<T>* first;
  std::size_t size;

  operator device_span<const device_span<T>>() const { return {first, size}; }
  operator std::span<const device_span<T>>() const { return {first, size}; }
};

/// What an item gets for one argument of a body. A range's spans are copied to the table, at `next`.
template <class T>
device_span<T> for_item(device_span<T> one, std::byte*& /*next*/) {
  return one;
}
template <class T>
span_table<T> for_item(const std::vector<device_span<T>>& many, std::byte*& next) {
  auto* const first = reinterpret_cast<device_span<T>*>(next);
  next = reinterpret_cast<std::byte*>(std::uninitialized_copy(many.begin(), many.end(), first));
  return {first, many.size()};
}

template <class... Accesses>
std::size_t table_entries(const std::tuple<shape<Accesses>...>& shapes) {
  [[maybe_unused]] const auto count =
      []<class Access>([[maybe_unused]] const shape<Access>& each) -> std::size_t {
    if constexpr (Access::many && !std::is_void_v<typename Access::element>) {
      return each.length;
    } else {
      return 0;
    }
  };
  return std::apply([&](const auto&... each) { return (count(each) + ... + std::size_t{0}); }, shapes);
}

/// One job of a `batch_kind`, before it has its buffers.
template <class Item, class... Values>
struct batched_call {
  static_assert((plain_value<Values> && ...), "a job's values are plain data, and no view of host memory");

  std::shared_ptr<batcher> kind;
  std::tuple<Values...> values;

  /// A body of the form `writes_item`.
  template <class... Accesses>
  [[nodiscard]] auto bind(std::tuple<shape<Accesses>...> shapes) const {
    return [shapes, values = values](stream where, const view* views) {
      const bool has_table = table_entries(shapes) != 0;
      const writer write{views->data, has_table ? views[1].data : nullptr, values};
      bound_body<true, const writer&, Accesses...>{write, shapes}(where, views + (has_table ? 2 : 1));
    };
  }

 private:
  struct writer {
    void* place;
    void* table;
    const std::tuple<Values...>& values;

    template <class... Arguments>
    void operator()(stream /*where*/, const Arguments&... arguments) const {
      [[maybe_unused]] auto* next = static_cast<std::byte*>(table);
      // Braces, because they are evaluated from left to right.
      std::apply([this](const auto&... spans) { this->write(spans...); },
                 std::tuple<decltype(for_item(arguments, next))...>{for_item(arguments, next)...});
    }

    template <class... Spans>
    void write(const Spans&... spans) const {
      constexpr bool fits = begins_with<Item, Spans..., Values...> &&
                            begins_with<Item, Spans..., kept_value<Values>...> &&
                            !begins_with<Item, Spans..., Values..., any_member>;
      static_assert(fits,
                    "the members of a batch's item must be a device_span per access and then the values, of "
                    "just those types, as in 2.0F or std::size_t{4}; reads give const elements, a range of "
                    "buffers gives a device_span<const device_span<T>>, and tokens give nothing");
      if constexpr (fits)
        std::apply([&](const Values&... each) { ::new (place) Item{spans..., each...}; }, values);
    }
  };
};

template <class Item, class... Values>
inline constexpr bool is_batched<batched_call<Item, Values...>> = true;

}  // namespace tasuki::detail
