#pragma once

#include <vector>

#include "backend/cuda/compat.hpp"
#include "backend/cuda/cuda_context.hpp"
#include "sync/locks.hpp"

namespace tasuki::detail::cuda {

/// The multiprocessors that are left when some are reserved: a green context. Its streams work with the primary
/// context's memory, events and kernels. Make and use it with that context current. Thread-safe.
class partition {
 public:
  /// Throws `unsupported` if the card or driver cannot do it, and `invalid_argument` if none would be left.
  partition(const context& whole, unsigned at_least);
  partition(const partition&) = delete;
  partition& operator=(const partition&) = delete;
  ~partition() = default;

  /// Rounded up.
  [[nodiscard]] int reserved() const noexcept { return reserved_; }
  [[nodiscard]] cudaStream_t create_stream();

  /// Waits for its streams, since `cudaDeviceSynchronize` does not wait for the graphs on them.
  void drain() noexcept;

  /// Drains and destroys it and its streams, or the driver would refuse a reset. It needs no current context.
  void end() noexcept;

 private:
  const context& whole_;
  compat::green_stream_creator create_stream_ = nullptr;
  PFN_cuGreenCtxDestroy_v12040 destroy_ = nullptr;
  int reserved_ = 0;
  mutex guard_;
  CUgreenCtx handle_ = nullptr;
  std::vector<cudaStream_t> streams_;
};

}  // namespace tasuki::detail::cuda
