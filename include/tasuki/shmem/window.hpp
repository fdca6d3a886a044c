#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <source_location>
#include <tasuki/access.hpp>
#include <tasuki/shmem/remote_word.hpp>
#include <utility>

namespace tasuki {

namespace detail {

class membership;

/// `window<T>` without its type.
class window_ref {
 public:
  window_ref() noexcept = default;
  window_ref(const std::shared_ptr<membership>& world, const buffer_ref& symmetric, std::source_location where);
  window_ref(window_ref&& other) noexcept = default;
  window_ref& operator=(window_ref other) noexcept {
    std::swap(state_, other.state_);
    std::swap(exceptions_at_start_, other.exceptions_at_start_);
    return *this;
  }
  ~window_ref();

  [[nodiscard]] bool is_open() const noexcept;
  [[nodiscard]] word_ref at(int rank, std::size_t index, std::size_t element_size,
                            std::source_location where) const;
  [[nodiscard]] buffer_ref for_kernels(std::source_location where) const;
  void close(std::source_location where);
  void detach() noexcept;

 private:
  std::shared_ptr<handoff> state_;
  int exceptions_at_start_ = std::uncaught_exceptions();
};

}  // namespace detail

namespace shmem {

/// The remote writers' turn on a symmetric buffer, from `world::open`. Meanwhile local leases and jobs on the
/// buffer wait, as they do behind a write lease, and like one it belongs to its thread until `detach()`.
///
/// Move-only. Any thread may call the const members, also while the owner closes it. On a window that is not
/// open they throw `invalid_argument`.
template <class T>
class window {
  using location = std::source_location;

 public:
  window() noexcept = default;

  /// Whether it is open.
  explicit operator bool() const noexcept { return state_.is_open(); }

  /// An element of that process's copy, or of this one's. Throws `invalid_argument` if there is no such rank
  /// or index.
  [[nodiscard]] remote_word<T> at(int rank, std::size_t index, location where = location::current()) const {
    return detail::internals::make<remote_word<T>>(state_.at(rank, index, sizeof(T), where));
  }

  /// For `rt.with`, in a job whose kernels call NVSHMEM. The body gets a `device_span<T>` of symmetric
  /// addresses, and is ordered among this process's atomics as a write. Host verbs throw `unsupported`.
  /// A kernel's remote writes are complete when the window has closed, or after its own `nvshmem_quiet()`.
  [[nodiscard]] detail::access<T, false> access(location where = location::current()) const {
    return {state_.for_kernels(where), detail::access_mode::write};
  }

  /// Collective. Waits for every process's jobs on the window, and takes the buffer back. If any of them
  /// failed, or the collective does, the buffer is marked as failed and this throws. If this process's own jobs
  /// cannot be waited for, it throws and the window stays open. Closing again does nothing.
  ///
  /// The destructor closes too, and only marks. During an exception it waits for nobody: it marks the buffer
  /// and breaks the world. Writers may still be at a buffer that was open when the world broke, so drop it.
  void close(location where = location::current()) { state_.close(where); }

  void detach() noexcept { state_.detach(); }

 private:
  friend detail::internals;
  explicit window(detail::window_ref state) noexcept : state_(std::move(state)) {}

  detail::window_ref state_;
};

}  // namespace shmem
}  // namespace tasuki
