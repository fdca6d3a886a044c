#include "memory/pacer.hpp"

#include <algorithm>

namespace tasuki::detail {
namespace {

/// The driver blocks whoever enqueues much more than this, so the pieces of a vast copy are larger.
constexpr std::size_t max_pieces = 1024;

/// An upload that passes between two pieces has usually just been written. It then comes from the CPU's cache
/// at half the rate, and costs the large one more than a download would.
constexpr std::size_t upload_piece_factor = 2;

}  // namespace

pacer::pacer(backend& device) : device_(device), piece_bytes_(device.info().copy_piece_bytes) {
  for (chain& each : chains_) {
    for (stream_id& made : each.streams) made = device.create_stream(priority::normal);
    each.last_piece = device.create_event();
    each.entry = device.create_event();
  }
}

void pacer::copy(const run& among, const copy_order& whole, side destination,
                 function_ref<void, stream_id, const copy_order&> enqueue) {
  if (!paces(among.bytes_before, whole.bytes)) return enqueue(among.stream, whole);

  const std::size_t piece = piece_bytes_ * (destination == side::device ? upload_piece_factor : 1);
  const std::size_t step = piece * (((whole.bytes - 1) / piece / max_pieces) + 1);
  chain& shared = chains_[static_cast<std::size_t>(destination)];
  const lock_guard lock(shared.guard);
  try {
    if (among.follows_stream) {
      device_.record(shared.entry, among.stream);
      device_.wait(shared.streams[shared.pieces % 2], shared.entry);
    }
    for (std::size_t offset = 0; offset < whole.bytes; offset += step) {
      auto* const next = shared.streams[shared.pieces++ % 2];
      device_.wait(next, shared.last_piece);
      enqueue(next, {static_cast<std::byte*>(whole.to) + offset,
                     static_cast<const std::byte*>(whole.from) + offset, std::min(step, whole.bytes - offset)});
      device_.record(shared.last_piece, next);
    }
    device_.wait(among.stream, shared.last_piece);
  } catch (const failure& refused) {
    // No fence will follow the pieces that are enqueued, and their memory may soon be another buffer's.
    if (refused.code == errc::device_lost) throw;
    for (stream_id each : shared.streams) device_.drain(each);
    throw;
  }
}

}  // namespace tasuki::detail
