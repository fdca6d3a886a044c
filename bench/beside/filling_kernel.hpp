#pragma once

#include <chrono>
#include <string>

#include "gpu/kernels.hpp"
#include "harness/team.hpp"

namespace bench {

/// A kernel that fills the whole GPU `waves` times over. It is the same size where multiprocessors are
/// reserved.
class filling_kernel {
 public:
  filling_kernel(unsigned waves, std::chrono::nanoseconds block_time)
      : blocks_(waves * blocks_that_fill_gpu()), block_time_(block_time) {}

  void launch(cudaStream_t stream, word* blocks_run) const {
    launch_blocks(stream, blocks_, block_time_, blocks_run);
  }

  /// Throws `wrong_result` unless that many launches would have left that count.
  void verify(word blocks_run, word launches) const {
    if (blocks_run == launches * blocks_) return;
    throw wrong_result(std::to_string(blocks_run) + " blocks ran, not " + std::to_string(launches * blocks_));
  }

 private:
  unsigned blocks_;
  std::chrono::nanoseconds block_time_;
};

}  // namespace bench
