#pragma once

// A copy engine that waits for a kernel looks only every 8 us whether that has ended. A kernel in its place
// starts at once, and tells the host of its own end. But it takes longer to launch, which one short job does
// not repay, and on a full device it must wait for room. So it only fetches the small result of a lone graph.
//
// Both functions are for the lane's taker.

#include <span>

#include "queue/lane.hpp"

namespace tasuki::detail {

/// Whether the lane's last job replays a graph and is still running, and no other lane is in use.
bool runs_lone_graph(lane& on);

/// The lane's next event must come right after it. False, with nothing enqueued, if the copies are none, too
/// many or too large, or the backend declines.
bool try_download_by_kernel(lane& on, std::span<const copy_order> copies);

}  // namespace tasuki::detail
