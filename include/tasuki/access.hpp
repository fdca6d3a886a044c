#pragma once

#include <memory>
#include <ranges>
#include <tasuki/buffer.hpp>
#include <type_traits>
#include <vector>

namespace tasuki {

namespace detail {

template <class T>
inline constexpr bool is_handle = std::is_same_v<T, token>;
template <class T>
inline constexpr bool is_handle<buffer<T>> = true;

template <class R>
concept handle_range = std::ranges::input_range<R> && is_handle<std::ranges::range_value_t<R>>;

/// A buffer, a token, or a range of either.
template <class T>
concept accessible = is_handle<std::remove_cvref_t<T>> || handle_range<T>;

/// `Element` is what the callable sees: const for a read, void for a token.
template <class Element, bool Many>
struct access {
  using element = Element;
  static constexpr bool many = Many;

  std::conditional_t<Many, std::vector<buffer_ref>, buffer_ref> target;
  access_mode mode;
};

template <access_mode Mode, class Handle, class T = typename Handle::value_type>
  requires(Mode == access_mode::read || !std::is_const_v<T>)  // a buffer of const elements can only be read
using element_of = std::conditional_t<Mode == access_mode::read && !std::is_void_v<T>, const T, T>;

template <access_mode Mode, class Target>
auto make_access(Target& target) {
  if constexpr (handle_range<Target&>) {
    using handle = std::ranges::range_value_t<Target&>;
    access<element_of<Mode, handle>, true> made{{}, Mode};
    if constexpr (std::ranges::sized_range<Target&>) made.target.reserve(std::ranges::size(target));
    for (const handle& each : target) made.target.push_back(internals::of(each));
    return made;
  } else {
    return access<element_of<Mode, Target>, false>{internals::of(target), Mode};
  }
}

class member_pool;

/// What `one_of` gives.
template <class T>
struct member_access {
  using element = void;
  static constexpr bool many = false;

  std::shared_ptr<member_pool> pool;
};

template <class T>
inline constexpr bool is_member_access = false;
template <class T>
inline constexpr bool is_member_access<member_access<T>> = true;

template <class T>
inline constexpr bool is_access = is_member_access<T>;
template <class Element, bool Many>
inline constexpr bool is_access<access<Element, Many>> = true;

}  // namespace detail

// Each of these takes a buffer, a token, or a range of buffers or tokens, and keeps its own handles.
// Argument-dependent lookup finds them. A call takes its place on all its buffers at once. It may name a
// buffer twice, and a read with an overwrite then makes a write.

/// The work only reads. Reads overlap with each other, but do not pass a waiting write. So a thread that holds
/// a read lease must not wait to read those bytes again.
template <detail::accessible Target>
[[nodiscard]] auto reads(Target&& target) {  // NOLINT(cppcoreguidelines-missing-std-forward)
  return detail::make_access<detail::access_mode::read>(target);
}

/// The work may read and write. It has these bytes to itself, and sees the current contents.
template <detail::accessible Target>
[[nodiscard]] auto writes(Target&& target) {  // NOLINT(cppcoreguidelines-missing-std-forward)
  return detail::make_access<detail::access_mode::write>(target);
}

/// The work replaces the contents, so nothing is copied in and an earlier failure is forgotten. What it leaves
/// unwritten holds zeros or this buffer's own earlier bytes.
template <detail::accessible Target>
[[nodiscard]] auto overwrites(Target&& target) {  // NOLINT(cppcoreguidelines-missing-std-forward)
  return detail::make_access<detail::access_mode::overwrite>(target);
}

}  // namespace tasuki
