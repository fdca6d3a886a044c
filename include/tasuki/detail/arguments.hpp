#pragma once

// Turns typed accesses into a flat list, and the library's untyped answers back into arguments and leases.

#include <array>
#include <cstddef>
#include <functional>
#include <span>
#include <tasuki/access_list.hpp>
#include <tasuki/detail/call.hpp>
#include <tasuki/detail/job_values.hpp>
#include <tasuki/detail/member_parameter.hpp>
#include <tasuki/device_lease.hpp>
#include <tasuki/device_span.hpp>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace tasuki::detail {

/// What must be remembered of an access to rebuild its argument: the length of a range, or nothing.
template <class Access>
struct shape {
  [[no_unique_address]] std::conditional_t<Access::many, std::size_t, std::monostate> length{};

  explicit shape([[maybe_unused]] const Access& access) {
    if constexpr (Access::many) length = access.target.size();
  }

  /// Consumes this access's items from `next`, giving `convert(item)` or a vector of them.
  template <class Item, class Convert>
  auto take(Item*& next, Convert convert) const {
    if constexpr (Access::many) {
      std::vector<decltype(convert(*next))> all;
      all.reserve(length);
      for (std::size_t i = 0; i != length; ++i) all.push_back(convert(*next++));
      return all;
    } else {
      return convert(*next++);
    }
  }

  /// A tuple of the one argument that the access gives, or an empty one for tokens.
  template <template <class> class Span>
  auto argument(const view*& next, void* /*member*/) const {
    using element = typename Access::element;
    if constexpr (std::is_void_v<element>) {
      take(next, [](const view&) { return std::monostate{}; });
      return std::tuple<>();
    } else {
      return std::make_tuple(take(next, [](const view& each) {
        return Span<element>(static_cast<element*>(each.data), each.bytes / sizeof(element));
      }));
    }
  }

  template <template <class> class Lease>
  auto lease(lease_ref*& next) const {
    return take(next, [](lease_ref& each) {
      return internals::make<Lease<typename Access::element>>(std::move(each));
    });
  }
};

template <class T>
struct shape<member_access<T>> {
  explicit shape(const member_access<T>& /*access*/) {}

  template <template <class> class Span>
  std::tuple<T&> argument(const view*& /*next*/, void* member) const {
    return {*static_cast<T*>(member)};
  }

  /// Only so that the type of a request's leases exists.
  template <template <class> class Lease>
  std::monostate lease(lease_ref*& /*next*/) const {
    return {};
  }
};

template <class... Accesses>
inline constexpr std::size_t pools_among = (std::size_t{is_member_access<Accesses>} + ... + 0);

/// Null if the accesses name none.
template <class... Accesses>
const std::shared_ptr<member_pool>* pool_of([[maybe_unused]] const Accesses&... accesses) {
  const std::shared_ptr<member_pool>* found = nullptr;
  [[maybe_unused]] const auto look = [&]<class Access>([[maybe_unused]] const Access& access) {
    if constexpr (is_member_access<Access>) found = &access.pool;
  };
  (look(accesses), ...);
  return found;
}

template <class T>
using host_span = std::span<T>;

/// Room for one `Item` per buffer named: on the stack, unless a run-time range is among the accesses.
template <class Item, class... Accesses>
auto one_per_buffer([[maybe_unused]] const Accesses&... accesses) {
  if constexpr ((Accesses::many || ...)) {
    const auto count = []<class Access>([[maybe_unused]] const Access& access) -> std::size_t {
      if constexpr (Access::many) {
        return access.target.size();
      } else {
        return is_member_access<Access> ? 0 : 1;
      }
    };
    return std::vector<Item>((count(accesses) + ...));
  } else {
    return std::array<Item, sizeof...(Accesses) - pools_among<Accesses...>>{};
  }
}

template <class... Accesses>
auto flatten(const Accesses&... accesses) {
  auto flat = one_per_buffer<flat_access>(accesses...);
  [[maybe_unused]] auto append =
      [next = flat.data()]<class Access>([[maybe_unused]] const Access& access) mutable {
        if constexpr (std::is_same_v<Access, mixed_access>) {
          for (std::size_t i = 0; i != access.target.size(); ++i)
            *next++ = {&access.target[i], access.modes[i]};
        } else if constexpr (Access::many) {
          for (const buffer_ref& each : access.target) *next++ = {&each, access.mode};
        } else if constexpr (!is_member_access<Access>) {
          *next++ = {&access.target, access.mode};
        }
      };
  (append(accesses), ...);
  return flat;
}

/// A tuple of what a body or a host job is called with. It does not depend on the callable, so that a source
/// file compiles it once for all of its bodies.
template <bool OnDevice, class... Accesses>
inline auto typed_arguments(const std::tuple<shape<Accesses>...>& shapes, [[maybe_unused]] stream where,
                            [[maybe_unused]] const view* views) {
  [[maybe_unused]] void* const member = pools_among<Accesses...> != 0 ? views++->data : nullptr;
  auto groups = std::apply(
      [&](const auto&... each) {
        // Braces, because they are evaluated from left to right. The empty tuples keep a lone group from
        // being taken for the whole.
        if constexpr (OnDevice) {
          return std::tuple{std::tuple<stream>(where), std::tuple<>(),
                            each.template argument<device_span>(views, member)...};
        } else {
          return std::tuple{std::tuple<>(), std::tuple<>(),
                            each.template argument<host_span>(views, member)...};
        }
      },
      shapes);
  return std::apply([](auto&... group) { return std::tuple_cat(std::move(group)...); }, groups);
}

template <class F, class Tuple>
inline constexpr bool takes_each_of = false;
template <class F, class... Arguments>
inline constexpr bool takes_each_of<F, std::tuple<Arguments...>> = std::is_invocable_v<F&, Arguments&...>;

/// A callable with the knowledge of how to call it. `F` is a reference when the callable is borrowed.
template <bool OnDevice, class F, class... Accesses>
struct bound_body {
  F f;
  std::tuple<shape<Accesses>...> shapes;

  /// For the verb to assert, so that the compiler's trace reaches the caller's line.
  static constexpr bool check_signature() {
    static_assert(
        !makes_bodies<std::remove_cvref_t<F>>,
        "call a graph or batch kind with the job's values, even if there are none: launch(pipeline())");
    static_assert(
        is_callable(),
        "a body takes a tasuki::stream and then a device_span per access, and a host job a "
        "std::span per access; reads give const elements, one_of gives a reference to the member, and "
        "tokens give no argument");
    if constexpr (pools_among<Accesses...> != 0) {
      static_assert(!copies_member<with_arguments<F>, arguments>,
                    "take a pool's member by reference, or the job would get a copy of it");
    }
    return true;
  }

  void operator()(stream where, const view* views) {
    if constexpr (OnDevice) watch_module();
    if constexpr (is_callable()) {
      auto all = typed_arguments<OnDevice, Accesses...>(shapes, where, views);
      call(all, std::make_index_sequence<std::tuple_size_v<arguments>>());
    }
  }

 private:
  using arguments = decltype(typed_arguments<OnDevice, Accesses...>(shapes, std::declval<stream>(), nullptr));

  static constexpr bool is_callable() { return takes_each_of<F, arguments>; }

  // `std::apply` and a lambda would take several times as long to compile, for every body.
  template <std::size_t... Index>
  void call([[maybe_unused]] arguments& all, std::index_sequence<Index...> /*each*/) {
    static_assert(check_returned<decltype(std::invoke(f, std::get<Index>(all)...))>());
    static_cast<void>(std::invoke(f, std::get<Index>(all)...));
  }
};

/// The element of a call that names one buffer and nothing else. Other calls get a type that nobody can supply.
template <class... Accesses>
struct sole {
  struct name_exactly_one_buffer;
  using element = name_exactly_one_buffer*;
};
template <class Element>
  requires(!std::is_void_v<Element>)
struct sole<access<Element, false>> {
  using element = Element;
};

/// One lease for one access, and a tuple of them otherwise.
template <template <class> class Lease, class... Accesses>
auto typed_leases([[maybe_unused]] lease_ref* next, const std::tuple<shape<Accesses>...>& shapes) {
  if constexpr (sizeof...(Accesses) == 1) {
    return std::get<0>(shapes).template lease<Lease>(next);
  } else {
    return std::apply([&](const auto&... each) { return std::tuple{each.template lease<Lease>(next)...}; },
                      shapes);
  }
}

}  // namespace tasuki::detail
