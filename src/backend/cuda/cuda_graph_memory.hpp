#pragma once

// What a captured graph refers to besides its kernels' arguments, and whether a replay can count on that.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "backend/cuda/cuda_context.hpp"

namespace tasuki::detail::cuda {

/// The driver ties a graph's copies and fills to allocations, not to addresses, and may refuse to launch it
/// once one of those is freed, even if the address is in use again.
struct allocation {
  CUdeviceptr address;
  std::uint64_t id;  ///< Never given twice.
};

struct graph_needs {
  std::vector<allocation> used;  ///< By its copies and fills.
  std::size_t own_bytes = 0;     ///< What it allocates itself.
};

/// None if a replay would not do what the plain calls do:
///
///  - A plain copy is done with pageable memory when it returns, so that may be a local of the body.
///  - A host function mostly frees its argument.
///
/// It does not look into child graphs or conditional nodes, which a body can add only by editing the capture.
std::optional<graph_needs> needs_of(const context& owner, cudaGraph_t graph);

bool still_exist(const context& owner, std::span<const allocation> used);

}  // namespace tasuki::detail::cuda
