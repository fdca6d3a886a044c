#include "queue/kernel_download.hpp"

#include <algorithm>
#include <boost/container/static_vector.hpp>

#include "queue/engine.hpp"

namespace tasuki::detail {

static_assert(backend::max_pieces <= end_flags::capacity, "each piece has a flag");

bool runs_lone_graph(lane& on) {
  const auto is_rival = [&](const auto& other) {
    // In this order: work is published before its lane is given back.
    return other.get() != &on && (other->taken() || other->done() != other->recorded());
  };
  // On a fresh lane both numbers are 0, which counts as reached.
  return on.last_replay == on.recorded() && std::ranges::none_of(on.runtime().lanes, is_rival) &&
         !on.has_reached(on.last_replay);
}

bool try_download_by_kernel(lane& on, std::span<const copy_order> copies) {
  boost::container::static_vector<copy_order, backend::max_pieces> pieces;
  for (const copy_order& each : copies) {
    for (std::size_t first = 0; first < each.bytes; first += backend::max_piece_bytes) {
      if (pieces.size() == backend::max_pieces) return false;
      pieces.push_back({static_cast<std::byte*>(each.to) + first,
                        static_cast<const std::byte*>(each.from) + first,
                        std::min(each.bytes - first, backend::max_piece_bytes)});
    }
  }
  if (pieces.empty()) return false;
  const end_signal signal{on.flags.offer(pieces.size()), on.recorded() + 1};
  if (!on.runtime().device->download_by_kernel(on.stream(), {pieces.data(), pieces.size()}, signal))
    return false;
  if (signal.words != nullptr) on.flags.expect(signal.value, pieces.size());
  return true;
}

}  // namespace tasuki::detail
