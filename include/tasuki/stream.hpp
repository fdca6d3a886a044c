#pragma once

#include <cstddef>
#include <functional>
#include <tasuki/options.hpp>

struct CUstream_st;  // what cudaStream_t points to
struct CUevent_st;   // and cudaEvent_t

namespace tasuki {

class stream;

namespace detail {
struct internals;

/// Queues `part(begin, end)` over pieces of [0, count) on a stream of the CPU backend.
TASUKI_EXPORT void enqueue_loop(stream where, std::size_t count,
                                std::function<void(std::size_t, std::size_t)> part);
[[noreturn]] TASUKI_EXPORT void throw_unsupported(const char* what);
/// For a body's own stream: those that `options::urgent_multiprocessors` keeps it off.
TASUKI_EXPORT int multiprocessors_kept_from(stream where) noexcept;
}  // namespace detail

/// The stream of one job, with the job's waits and copies already on it. It is the body's alone, and valid
/// only until the body returns. Which stream a job gets is not promised.
///
/// The bodies of conflicting jobs run in order, with happens-before. The library sees the CUDA runtime calls on
/// a body's thread, from every module that links it:
///
///  - Work on the null, legacy or per-thread stream belongs to the job. On the CPU backend it fails the job
///    with `unsupported`, though a library that was built without CUDA sees only `<<<>>>`.
///  - On CUDA, a launch, copy or fill that is refused fails the job, even if the body clears the last error. A
///    refused allocation or wait does so unless the body takes the error with `cudaGetLastError`. Check the
///    status of other calls yourself. A last error from before the body is cleared.
///  - A capture that the body leaves open is discarded, and fails the job.
///
/// It cannot see work on other streams or from other threads, nor calls through the driver API or inside a
/// precompiled library such as cuBLAS.
class stream {
 public:
  /// Bodies receive streams from the runtime; programs have no need to make one.
  stream(backend_kind backend, void* native) noexcept : backend_(backend), state_(native) {}

  [[nodiscard]] backend_kind backend() const noexcept { return backend_; }

  /// The `cudaStream_t`, for kernel launches and CUDA libraries. Throws `unsupported` on the CPU backend.
  operator CUstream_st*() const {
    if (backend_ != backend_kind::cuda) {
      detail::throw_unsupported("the CPU backend has no cudaStream_t; use tasuki::for_each");
    }
    return static_cast<CUstream_st*>(state_);
  }

 private:
  friend detail::internals;

  backend_kind backend_;
  void* state_;
};

}  // namespace tasuki
