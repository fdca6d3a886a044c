#pragma once

#include <cstddef>
#include <span>
#include <tasuki/detail/lease_ref.hpp>
#include <type_traits>
#include <utility>

namespace tasuki {

/// The host's turn on a buffer, and the only way for it to reach the elements. `T` is const for a read.
///
/// While a lease is held, every conflicting job and lease waits. It keeps its buffer, and stays valid after
/// the runtime has gone. A write lease that an exception destroys marks its range as failed.
///
/// A lease is move-only and not thread-safe. It belongs to the thread that took it, which is how a deadlock
/// is recognised: call `detach()` before handing it to another thread. Nothing here blocks or throws.
///
/// Pointers and spans die with the lease, so a temporary gives none. `begin()` and an explicit
/// `std::span(b.host_read())` cannot be forbidden, and dangle after the statement.
template <class T>
class host_lease {
 public:
  using element_type = T;
  using value_type = std::remove_cv_t<T>;
  using iterator = T*;

  /// Holds nothing, like a lease that was moved from or released.
  host_lease() noexcept = default;

  explicit operator bool() const noexcept { return state_.held(); }

  [[nodiscard]] std::size_t size() const noexcept { return state_.memory().bytes / sizeof(T); }
  [[nodiscard]] bool empty() const noexcept { return size() == 0; }
  [[nodiscard]] T* begin() const noexcept { return static_cast<T*>(state_.memory().data); }
  [[nodiscard]] T* end() const noexcept { return begin() + size(); }
  T& operator[](std::size_t index) const noexcept { return begin()[index]; }

  [[nodiscard]] T* data() const& noexcept { return begin(); }
  [[nodiscard]] std::span<T> span() const& noexcept { return {begin(), size()}; }
  T* data() const&& = delete;
  std::span<T> span() const&& = delete;
  operator std::span<const T>() && = delete;
  operator std::span<const T>() const&& = delete;

  /// Ends the lease before its scope does.
  void release() noexcept { state_.release(); }

  /// Lets the lease travel between threads. From now on a wait for it is never refused as a deadlock.
  host_lease& detach() & noexcept {
    state_.detach();
    return *this;
  }
  [[nodiscard]] host_lease detach() && noexcept { return std::move(detach()); }

 private:
  friend detail::internals;
  explicit host_lease(detail::lease_ref state) noexcept : state_(std::move(state)) {}

  detail::lease_ref state_;
};

/// The host's turn on a token: a lease with no elements.
template <>
class host_lease<void> {
 public:
  host_lease() noexcept = default;

  explicit operator bool() const noexcept { return state_.held(); }
  void release() noexcept { state_.release(); }
  host_lease& detach() & noexcept {
    state_.detach();
    return *this;
  }
  [[nodiscard]] host_lease detach() && noexcept { return std::move(detach()); }

 private:
  friend detail::internals;
  explicit host_lease(detail::lease_ref state) noexcept : state_(std::move(state)) {}

  detail::lease_ref state_;
};

}  // namespace tasuki
