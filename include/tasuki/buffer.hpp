#pragma once

#include <cstddef>
#include <source_location>
#include <string_view>
#include <tasuki/detail/buffer_ref.hpp>
#include <tasuki/host_lease.hpp>
#include <type_traits>
#include <utility>

namespace tasuki {

/// A handle to elements that know who is using them. Made by `runtime::make_buffer`, as zeros, or by
/// `runtime::adopt`, where `T` may be const.
///
/// What a request waits for, given an earlier use of some of the same bytes that has not ended:
///
///     earlier \ requested | host read | host write | device read  | device write
///     --------------------+-----------+------------+--------------+-------------
///     host read           | -         | the host   | -            | the host
///     host write          | the host  | the host   | the host     | the host
///     device read         | -         | the host   | -            | its stream
///     device write        | the host  | the host   | its stream   | its stream
///
/// "The host" means that the call blocks, or that the job stays in the queue. "Its stream" means that the call
/// returns and the GPU keeps the order. Whatever the earlier use wrote is visible to the later one.
///
/// Copies of a handle are cheap and name the same elements; any thread may call the const members at once.
/// The device address is stable, and `make_buffer` aligns it to 256 bytes.
/// Dropping the last handle never waits: jobs and leases keep the memory until they end. Handles may outlive
/// their runtime, and then refuse new leases with `shut_down`.
template <class T>
class buffer {
  static_assert(std::is_trivially_copyable_v<T>, "a buffer's elements must be trivially copyable");
  static_assert(alignof(T) <= 256, "buffers are aligned to 256 bytes");

 public:
  using value_type = T;

  /// An empty handle. Using it in a call throws `invalid_argument`.
  buffer() noexcept = default;

  explicit operator bool() const noexcept { return state_.target() != nullptr; }
  [[nodiscard]] std::size_t size() const noexcept { return state_.bytes() / sizeof(T); }
  [[nodiscard]] std::size_t size_bytes() const noexcept { return state_.bytes(); }
  [[nodiscard]] std::string_view name() const noexcept { return state_.name(); }

  /// `count` elements from `offset`. Order, copies and failures cover only those bytes, so slices that do not
  /// overlap are as independent as two buffers. Throws `invalid_argument` if the range does not fit.
  [[nodiscard]] buffer slice(std::size_t offset, std::size_t count,
                             std::source_location where = std::source_location::current()) const {
    return buffer(state_.slice(offset, count, sizeof(T), where));
  }

  /// The same bytes as elements of another type, which are const if these are. Throws `invalid_argument` if
  /// they are no whole number of those, or are not aligned for them.
  template <class U>
  [[nodiscard]] auto as(std::source_location where = std::source_location::current()) const {
    state_.check_fit(sizeof(U), alignof(U), where);
    return detail::internals::make<buffer<std::conditional_t<std::is_const_v<T>, const U, U>>>(state_);
  }

  /// Short for `rt.with(reads(*this)).lease()`, and likewise `writes` and `overwrites`. They block and throw
  /// as `request::lease` does.
  [[nodiscard]] host_lease<const T> host_read(
      std::source_location where = std::source_location::current()) const {
    return lease<const T>(detail::access_mode::read, where);
  }
  [[nodiscard]] host_lease<T> host_write(std::source_location where = std::source_location::current()) const
    requires(!std::is_const_v<T>)
  {
    return lease<T>(detail::access_mode::write, where);
  }
  [[nodiscard]] host_lease<T> host_overwrite(std::source_location where = std::source_location::current()) const
    requires(!std::is_const_v<T>)
  {
    return lease<T>(detail::access_mode::overwrite, where);
  }

  /// Lets later calls use this range although an earlier job failed to write it. It takes its place in the
  /// order as a write does, and never waits.
  void clear_error(std::source_location where = std::source_location::current()) const {
    state_.clear_error(where);
  }

 private:
  friend detail::internals;
  explicit buffer(detail::buffer_ref state) noexcept : state_(std::move(state)) {}

  template <class Element>
  [[nodiscard]] host_lease<Element> lease(detail::access_mode mode, std::source_location where) const {
    return detail::internals::make<host_lease<Element>>(detail::lease_one(state_, mode, where));
  }

  detail::buffer_ref state_;
};

/// A buffer without data, made by `runtime::make_token`. It orders the jobs and leases that name it, and so
/// guards a workspace, a device global or a library handle. It gives a callable no argument, and no failure
/// ever marks it. Thread safety and lifetime are those of `buffer`.
class token {
 public:
  using value_type = void;

  token() noexcept = default;

  explicit operator bool() const noexcept { return state_.target() != nullptr; }
  [[nodiscard]] std::string_view name() const noexcept { return state_.name(); }

 private:
  friend detail::internals;
  explicit token(detail::buffer_ref state) noexcept : state_(std::move(state)) {}

  detail::buffer_ref state_;
};

}  // namespace tasuki
