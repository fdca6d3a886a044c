#pragma once

#include <cstddef>
#include <tasuki/detail/lease_ref.hpp>
#include <type_traits>
#include <utility>

namespace tasuki {

/// The device's turn on a buffer, on another code's stream: what `request::lease_on` gives. `T` is const for a
/// read, and void for a token.
///
/// Work that is put on that stream while the lease is held follows the buffer's earlier uses. Later uses wait
/// for the lease to end, and then follow all that the stream holds at that moment. No other stream is ordered,
/// and a launch that CUDA refuses is for the caller to notice. A write lease marks its range as failed if an
/// exception destroys it, or if the stream is still being captured, which discards that capture.
///
/// It keeps its buffer, its evictable pages and its place in its group until that work has ended. The stream
/// must outlive it.
///
/// A lease is move-only and not thread-safe, and belongs to the thread that took it, as a `host_lease` does.
/// Ending it waits for the GPU only inside a body, if every stream that can be borrowed is full, or if the
/// runtime has gone.
template <class T>
class device_lease {
 public:
  using element_type = T;

  /// Holds nothing, like a lease that was moved from or released.
  device_lease() noexcept = default;

  explicit operator bool() const noexcept { return state_.held(); }

  /// A device address, which the host may dereference only on the CPU backend's null stream. A temporary gives
  /// none.
  [[nodiscard]] T* data() const& noexcept { return static_cast<T*>(state_.memory().data); }
  T* data() const&& = delete;
  [[nodiscard]] std::size_t size() const noexcept {
    return state_.memory().bytes / sizeof(std::conditional_t<std::is_void_v<T>, std::byte, T>);
  }

  /// Ends the lease before its scope does.
  void release() noexcept { state_.release(); }

  /// Lets the lease travel between threads. From now on a wait for it is never refused as a deadlock. Throws
  /// `invalid_argument` on `cudaStreamPerThread`, which on another thread is another stream.
  device_lease& detach() & {
    state_.check_may_travel();
    state_.detach();
    return *this;
  }
  [[nodiscard]] device_lease detach() && { return std::move(detach()); }

 private:
  friend detail::internals;
  explicit device_lease(detail::lease_ref state) noexcept : state_(std::move(state)) {}

  detail::lease_ref state_;
};

}  // namespace tasuki
