#pragma once

#include <sanitizer.h>

#include <map>
#include <vector>

#include "agent/work.hpp"

namespace tasuki::race {

/// The writes and waits among stream memory operations.
std::vector<work> value_work(std::span<const CUstreamBatchMemOpParams> operations);

/// What the Sanitizer API has said about the nodes of one launch.
class graph_launch {
 public:
  void add(const Sanitizer_GraphNodeLaunchData& node, Sanitizer_StreamHandle stream);
  /// Not within another callback.
  void finish(CUgraphExec executable, stream_ref on, CUcontext context);

 private:
  struct reported {
    CUgraphNode node;
    work its_work{};
    byte_range memory{};  // for an allocation or a free
  };

  static void place(reported& node, handle timeline, const origin& launcher, std::vector<work>& placed);

  std::vector<reported> nodes_;
};

// None of these within another callback.

/// Copies its shape, since the graph itself may go at once.
void graph_instantiated(CUgraphExec executable, CUgraph from);
/// It may now name other events or flags than we know.
void graph_changed(CUgraphExec executable);
void graph_ends(CUgraphExec executable);

}  // namespace tasuki::race
