#pragma once

#include <cuda.h>

#include <optional>
#include <vector>

namespace tasuki::race {

/// A graph with its children flattened. It makes calls of the driver's, which must be own calls.
struct graph_shape {
  /// Each branch is a *lane*, which the analysis takes for a stream. Further branches share them.
  static constexpr std::size_t max_lanes = 32;

  struct step {
    CUgraphNode node = nullptr;
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    std::vector<std::size_t> after{};
    std::vector<CUstreamBatchMemOpParams> values{};
    std::size_t lane = 0;
  };

  /// These give nothing for a graph with a conditional node, or any other whose order cannot be known.
  static std::optional<graph_shape> of(CUgraph graph);
  /// Of all that these nodes are connected to. An executable takes a copy of a graph that is destroyed, and
  /// only the nodes of that copy are ever named.
  static std::optional<graph_shape> around(const std::vector<CUgraphNode>& nodes);

  std::vector<step> steps;         ///< Each after those that it follows.
  std::vector<std::size_t> lanes;  ///< The last step of each.
};

}  // namespace tasuki::race
