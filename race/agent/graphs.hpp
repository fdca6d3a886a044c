#pragma once

#include <sanitizer.h>

#include <vector>

#include "agent/graph_shape.hpp"
#include "agent/work.hpp"

namespace tasuki::race {

/// The writes and waits among stream memory operations.
std::vector<work> value_work(std::span<const CUstreamBatchMemOpParams> operations);

/// One launch of a graph.
class graph_launch {
 public:
  // For what the Sanitizer API reports. The last two are about the latest node.
  void add(const Sanitizer_GraphNodeLaunchData& node);
  void add(const Sanitizer_MemcpyData& copy);
  void add(CUevent event);

  /// Not within another callback.
  void finish(CUgraphExec executable, stream_ref on, CUcontext context);

 private:
  struct reported {
    CUgraphNode node = nullptr;
    std::optional<work> its_work{};
    byte_range memory{};  // for an allocation or a free
    CUevent event = nullptr;
  };

  [[nodiscard]] std::shared_ptr<const graph_shape> shape_in(CUgraphExec executable) const;
  void place_in_order(const graph_shape& shape, handle start, handle stream);
  void place_in_a_row(handle stream);
  void place(work next, handle timeline, byte_range memory = {});

  std::vector<reported> nodes_;
  origin_ptr launcher_;
  std::vector<work> placed_;
};

// None of these within another callback.
void graph_instantiated(CUgraphExec executable, CUgraph from);
/// It may now wait for other flags than its nodes say.
void graph_changed(CUgraphExec executable);
void graph_ends(CUgraphExec executable);

}  // namespace tasuki::race
