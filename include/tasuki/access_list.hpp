#pragma once

#include <cstddef>
#include <tasuki/access.hpp>
#include <utility>
#include <vector>

namespace tasuki {

namespace detail {

/// A range of buffers with a mode each.
struct mixed_access {
  using element = std::byte;
  static constexpr bool many = true;

  std::vector<buffer_ref> target;
  std::vector<access_mode> modes;
};

template <>
inline constexpr bool is_access<mixed_access> = true;

}  // namespace detail

/// Accesses that are chosen at run time, of any modes and types. It stands in `runtime::with` as a range of
/// buffers of `std::byte` would. So a body gets a `std::span<const device_span<std::byte>>`, a host job a
/// `std::span<const std::span<std::byte>>`, and `lease` a vector. They have one entry for each buffer or token,
/// in the order of `add`, and a token's is empty.
///
/// The types no longer say what may be written: an entry from `reads` must only be read.
///
/// It keeps its own handles, and `with` takes a copy. Not thread-safe, and nothing here blocks.
class access_list {
 public:
  /// Takes what `reads`, `writes` or `overwrites` gives.
  template <class Element, bool Many>
  access_list& add(detail::access<Element, Many> next) {
    if constexpr (Many) {
      for (detail::buffer_ref& each : next.target) append(std::move(each), next.mode);
    } else {
      append(std::move(next.target), next.mode);
    }
    return *this;
  }

  [[nodiscard]] std::size_t size() const noexcept { return state_.target.size(); }

 private:
  friend class runtime;

  void append(detail::buffer_ref target, detail::access_mode mode) {
    state_.modes.resize(size());  // in case the last call ran out of memory half way
    state_.modes.push_back(mode);
    state_.target.push_back(std::move(target));
  }

  detail::mixed_access state_;
};

}  // namespace tasuki
