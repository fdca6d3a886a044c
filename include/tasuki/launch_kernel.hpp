#pragma once

#include <cstddef>
#include <string>
#include <tasuki/error.hpp>
#include <tasuki/stream.hpp>
#include <type_traits>
#include <utility>

namespace tasuki {

/// A cooperative launch whose blocks cannot all be resident. Its code is `invalid_argument`.
class grid_too_large : public error {
 public:
  grid_too_large(std::size_t asked, std::size_t largest, std::size_t shared_bytes)
      : error(errc::invalid_argument, "launch_kernel: a cooperative grid of " + std::to_string(asked) +
                                          " blocks cannot be resident with " + std::to_string(shared_bytes) +
                                          " bytes of dynamic shared memory; the largest that can has " +
                                          std::to_string(largest)),
        largest_(largest) {}

  /// The most blocks that can be, at the same block size, shared memory and priority.
  [[nodiscard]] std::size_t largest_grid() const noexcept { return largest_; }

 private:
  std::size_t largest_;
};

#ifdef __CUDACC__

struct launch_shape {
  dim3 grid{};
  dim3 block{};
  std::size_t shared_bytes = 0;  ///< Dynamic shared memory per block.
  bool cooperative = false;
};

namespace detail {

// These have internal linkage because only the CUDA runtime of the caller's own module knows its kernels. If
// a call fails they leave it to the launch, which then fails the job.

template <class Kernel>
static void allow_shared_bytes(Kernel kernel, std::size_t bytes) {
  cudaFuncAttributes now{};
  if (cudaFuncGetAttributes(&now, kernel) != cudaSuccess) return;
  if (bytes <= static_cast<std::size_t>(now.maxDynamicSharedSizeBytes)) return;
  int device = 0;
  int per_block = 0;
  if (cudaGetDevice(&device) != cudaSuccess ||
      cudaDeviceGetAttribute(&per_block, cudaDevAttrMaxSharedMemoryPerBlockOptin, device) != cudaSuccess) {
    return;
  }
  const int most = per_block - static_cast<int>(now.sharedSizeBytes);
  if (bytes > static_cast<std::size_t>(most)) {
    throw error(errc::invalid_argument, "launch_kernel: " + std::to_string(bytes) +
                                            " bytes of dynamic shared memory were asked for, but this kernel "
                                            "can have " +
                                            std::to_string(most));
  }
  // Every thread sets the same value, so none can lower the limit under another's launch.
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
}

template <class Kernel>
static void check_residency(stream where, Kernel kernel, const launch_shape& shape) {
  int device = 0;
  int processors = 0;
  int per_processor = 0;
  const auto threads = static_cast<int>(shape.block.x * shape.block.y * shape.block.z);
  if (cudaGetDevice(&device) != cudaSuccess ||
      cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device) != cudaSuccess ||
      cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_processor, kernel, threads, shape.shared_bytes) !=
          cudaSuccess) {
    return;
  }
  const std::size_t asked = std::size_t{shape.grid.x} * shape.grid.y * shape.grid.z;
  const auto largest =
      static_cast<std::size_t>((processors - multiprocessors_kept_from(where)) * per_processor);
  if (asked > largest) throw grid_too_large(asked, largest, shape.shared_bytes);
}

}  // namespace detail

/// Launches a kernel in a body, for shapes that `<<<...>>>` cannot launch safely. It raises the kernel's limit
/// on dynamic shared memory if need be, and never lowers it, so any number of threads may launch one kernel
/// with different sizes.
///
/// Throws `grid_too_large`, and `invalid_argument` for more shared memory than the device has. Nothing has been
/// enqueued then, so the body may go on with another shape. Any other bad launch fails the job.
template <class... Parameters, class... Arguments>
static void launch_kernel(stream where, const launch_shape& shape, void (*kernel)(Parameters...),
                          Arguments&&... arguments) {
  static_assert(std::is_invocable_v<void(Parameters...), Arguments...>,
                "launch_kernel's arguments do not match the kernel's parameters");
  cudaLaunchAttribute cooperative{};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = 1;
  const cudaLaunchConfig_t config{shape.grid, shape.block,  shape.shared_bytes,
                                  where,      &cooperative, shape.cooperative ? 1U : 0U};
  if (shape.shared_bytes != 0) detail::allow_shared_bytes(kernel, shape.shared_bytes);
  if (shape.cooperative) detail::check_residency(where, kernel, shape);
  cudaLaunchKernelEx(&config, kernel, std::forward<Arguments>(arguments)...);
}

#endif

}  // namespace tasuki
