#pragma once

#include <memory>
#include <new>
#include <tasuki/detail/arguments.hpp>
#include <tuple>
#include <type_traits>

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
      const writer write{views->data, values};
      bound_body<true, const writer&, Accesses...>{write, shapes}(where, views + 1);
    };
  }

 private:
  struct writer {
    void* place;
    const std::tuple<Values...>& values;

    template <class... Spans>
    void operator()(stream /*where*/, const Spans&... spans) const {
      constexpr bool fits = begins_with<Item, Spans..., Values...> &&
                            begins_with<Item, Spans..., kept_value<Values>...> &&
                            !begins_with<Item, Spans..., Values..., any_member>;
      static_assert(
          fits,
          "the members of a batch's item must be a device_span per access and then the values, of "
          "just those types, as in 2.0F or std::size_t{4}; reads give const elements, and tokens give nothing");
      if constexpr (fits)
        std::apply([&](const Values&... each) { ::new (place) Item{spans..., each...}; }, values);
    }
  };
};

template <class Item, class... Values>
inline constexpr bool is_batched<batched_call<Item, Values...>> = true;

}  // namespace tasuki::detail
