#pragma once

#include "backend/cuda/cuda_context.hpp"

namespace tasuki::detail::cuda {

/// The multiprocessors that are left when some are reserved: a green context. Its streams work with the primary
/// context's memory, events and kernels. Make and use it with that context current.
class partition {
 public:
  /// Throws `unsupported` if the card or driver cannot do it, and `invalid_argument` if none would be left.
  partition(const context& whole, unsigned at_least);
  partition(const partition&) = delete;
  partition& operator=(const partition&) = delete;
  /// Its streams must have been destroyed.
  ~partition();

  /// Rounded up.
  [[nodiscard]] int reserved() const noexcept { return reserved_; }
  [[nodiscard]] cudaStream_t create_stream() const;

 private:
  const context& whole_;
  PFN_cuGreenCtxStreamCreate_v12050 create_stream_ = nullptr;
  PFN_cuGreenCtxDestroy_v12040 destroy_ = nullptr;
  CUgreenCtx handle_ = nullptr;
  int reserved_ = 0;
};

}  // namespace tasuki::detail::cuda
