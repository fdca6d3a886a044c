#pragma once

// The device's turn on another code's stream, for the scope of a lease.

#include <memory>
#include <vector>

#include "sched/task.hpp"

namespace tasuki::detail {

/// What a `lease_on` holds besides its claims: its evictable pages and its place in flight. Its handles share
/// it, and so does each stream that follows the end of one, so it lasts until the work has ended.
class device_turn : public std::enable_shared_from_this<device_turn> {
 public:
  /// For a task whose data is on its way on the stream that it has taken.
  device_turn(task_ptr lease, stream_id foreign);
  device_turn(const device_turn&) = delete;
  device_turn& operator=(const device_turn&) = delete;
  ~device_turn();

  /// Has the foreign stream follow the task's own, and gives that back. If it throws `tasuki::error`, the
  /// claims have ended as those of a failed job.
  void begin();

  /// How a claim ends whose last handle has gone: behind all that is on the foreign stream now.
  ending end(buffer_claim& held);

  const stream_id foreign;  // NOLINT(misc-misplaced-const): the handle is meant

 private:
  fence fence_on(stream_slot& taken);

  task_ptr lease_;
  std::vector<buffer_ptr> paged_;  // whose pages it holds, and which may be dropped before it lets go
};

/// Has `on` follow the foreign stream. That may have work on our buffers, so where no event can be recorded it
/// waits for the work instead. Throws only `device_lost`.
void rejoin(backend& device, stream_slot& on, stream_id foreign);

/// For `call_options::stalls_for`. It is only a hint, and counts for this thread alone.
inline std::uintptr_t stall_key(const void* awaited) {
  return (reinterpret_cast<std::uintptr_t>(awaited) << 16U) + this_thread().number;
}

}  // namespace tasuki::detail
