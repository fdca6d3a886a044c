#pragma once

// Finds a callable that takes a pool's member by value, and so would work on a copy that dies with the call.

#include <cstddef>
#include <tasuki/detail/job_values.hpp>
#include <tuple>
#include <type_traits>
#include <utility>

namespace tasuki::detail {

/// Binds to a reference to `T`, and cannot be copied into one.
template <class T>
struct only_by_reference {
  operator T&() const;
  operator T() && = delete;
};

template <class F, class... Before>
struct with_arguments {
  template <class T, class... After>
  static constexpr bool copies() {
    // Braces fit no `auto` parameter, whose function must not be compiled for the stand-ins below.
    if constexpr (std::is_class_v<T> && requires(F& f, Before&... before, T& member, After&... after) {
                    f(before..., {member}, after...);
                  }) {
      return std::is_invocable_v<F&, Before&..., only<T>, After&...> &&
             !std::is_invocable_v<F&, Before&..., only_by_reference<T>, After&...>;
    } else {
      return false;
    }
  }
};

/// `Arguments` is a tuple, in which only the member is a reference.
template <class Call, class Arguments>
inline constexpr bool copies_member = false;
template <class... Known, class Next, class... Rest>
inline constexpr bool copies_member<with_arguments<Known...>, std::tuple<Next, Rest...>> =
    copies_member<with_arguments<Known..., Next>, std::tuple<Rest...>>;
template <class... Known, class Member, class... Rest>
inline constexpr bool copies_member<with_arguments<Known...>, std::tuple<Member&, Rest...>> =
    with_arguments<Known...>::template copies<Member, Rest...>();

}  // namespace tasuki::detail
