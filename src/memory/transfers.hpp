#pragma once

#include <functional>
#include <span>
#include <tasuki/detail/lease_ref.hpp>

#include "memory/memory_queue.hpp"
#include "memory/spare_staging.hpp"
#include "stream/stream_pool.hpp"

namespace tasuki::detail {

using claim_span = std::span<const buffer_claim>;
using claim_pointers = boost::container::small_vector<const buffer_claim*, 4>;

inline void add_pointers(claim_span claims, claim_pointers& into) {
  for (const buffer_claim& each : claims) into.push_back(&each);
}

/// Brings the data of granted claims to the side that they run on, and orders them behind earlier work. Only
/// the claims' owner may pass them. Thread-safe.
class transfers {
 public:
  transfers(backend& device, device_health& health, stream_pool& streams, spare_staging& spares)
      : paced(device), device_(device), health_(health), streams_(streams), spares_(spares) {}

  /// Adds the unfinished device work on their buffers that the claims must follow.
  void add_predecessors(claim_span claims, side where, fence_set& into);

  enum class download : std::uint8_t {
    none,
    behind,  ///< It can be enqueued behind its predecessors.
    after,   ///< They must end first, or those who share the copy would wait for work on other bytes.
    aside,  ///< The same, and then it needs an idle stream, because it is large and shares the pacer's streams.
  };

  /// Whether work on the host needs a stream first, and if so what the copies must follow.
  download plan_download(claim_span claims, fence_set& predecessors);

  /// Enqueues the copies that the claims lack, with an event of their own: they belong to the buffer, and
  /// another reader must not have to wait for this work to get them. `grouped` makes them one driver call. It
  /// sorts the claims.
  void start_copies(claim_pointers& claims, side where, stream_slot& on, bool grouped = false);

  /// The same on an idle stream, for copies that have nothing to wait for.
  void copy_aside(claim_pointers& claims, side where, const owned_streams& thread, bool grouped = false);

  /// Enqueues the uploads for work that is about to go on that stream. While the stream is busy, those that
  /// other readers could share go aside, or they too would wait for all that is on it.
  void start_uploads(claim_pointers& claims, stream_slot& on, const owned_streams& thread, bool grouped);

  /// Uploads aside what the evictable ones lack, so that they load while earlier kernels run.
  void start_loads(claim_span claims, const owned_streams& thread);

  /// For a range that no device job uses or can begin to. It starts writing back what only the device has.
  /// Gives a copy that is still running there, or else none, and then the device's copy counts as gone.
  fence give_up_device_copy(tracked_buffer& buffer, byte_range range);

  /// Zeroes what the claims overwrite, where it may hold another buffer's bytes. It is the last step before
  /// `commit` that can fail, and the work's own event ends it.
  void scrub_on_device(const claim_pointers& claims, stream_slot& on);

  /// Notes the writes, once the work is sure to run and has followed all its predecessors. For the host it also
  /// does the zeroing.
  void commit(claim_span claims, side where);

  /// Uploads what the host wrote to a staged buffer. If that fails it marks the accesses, and gives the cause.
  ending write_back(buffer_claim& held, const owned_streams& thread);

  // A lease on a batched job's small result would cost a driver call of its own, so the batch brings all of
  // them back in one. That is a guess at what is wanted, so no job waits for it or fails with it.

  /// Gives those buffers their host side, while pinned memory is plentiful. They keep it.
  void make_room_for_results(claim_span claims, memory_queue& memory, std::size_t pinned_limit);

  /// Call after the work is enqueued, and before its event. False if there were none.
  bool download_results(const claim_pointers& claims, stream_slot& on);

  copy_channel channel_on(const stream_slot& on) noexcept {
    return {device_, on.stream(), paced, uploads, downloads};
  }

  /// Whether a job on that stream needs no copy and no wait for these bytes: the data is on the device, and
  /// only that stream has been using it.
  bool is_steady(const buffer_claim& granted, const stream_slot& on) {
    storage& data = granted.buffer->data;
    return (data.resident_on_device(granted.exclusive) ||
            (!granted.whole &&
             data.resident_on_device(granted.range, granted.exclusive, streams_.known_done))) &&
           granted.target->is_behind(granted, on.index(), streams_.known_done);
  }

  pacer paced;
  traffic uploads;
  traffic downloads;

  /// If set, it hears whose the next copies are. Null stands for those of a whole group.
  std::function<void(const buffer_claim*)> before_copies;

 private:
  class copy_run;

  copy_channel channel_for(const buffer_claim* held, const stream_slot& on, copy_list* group = nullptr,
                           copy_list* fetched = nullptr);
  void await_write_backs(const buffer_claim& held);
  bool add_download_predecessors(const buffer_claim& held, fence_set& into);

  backend& device_;
  device_health& health_;
  stream_pool& streams_;
  spare_staging& spares_;
};

inline view at_home(const buffer_claim& held, const buffer_access& used, side where) {
  std::byte* const base = held.buffer->data.home(where).data();
  return {base == nullptr ? nullptr : base + used.range.begin, used.range.size()};
}

/// Where an access's bytes are, at home or in staging.
view memory_of(const buffer_claim& held, const buffer_access& used, side where);

}  // namespace tasuki::detail
