#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <tasuki/options.hpp>
#include <tuple>
#include <utility>
#include <vector>

#include "base/byte_range.hpp"
#include "memory/heap.hpp"
#include "memory/pacer.hpp"
#include "memory/residency.hpp"
#include "memory/staging.hpp"
#include "order/fence_map.hpp"
#include "sync/locks.hpp"
#include "sync/stripes.hpp"

namespace tasuki::detail {

struct traffic {
  counter copies;
  counter bytes;
};

class storage;

/// Some bytes of a buffer, and the side that they go to.
struct copied_range {
  storage* data;
  byte_range range;
  side destination;
};
using copy_list = boost::container::small_vector<copied_range, 4>;

/// A stream to enqueue copies on, and the counts to keep.
struct copy_channel {
  backend& device;
  stream_id stream;
  pacer& paced;
  traffic& uploads;
  traffic& downloads;
  copy_list* group = nullptr;        ///< Takes a mirrored buffer's copies, to make them in one call.
  copy_list* fetched = nullptr;      ///< Learns what each `fetch` makes current.
  std::size_t* run_bytes = nullptr;  ///< Sums up the copies that are enqueued together.

  [[nodiscard]] std::size_t bytes_before() const noexcept { return run_bytes != nullptr ? *run_bytes : 0; }
  void add_to_run(std::size_t bytes) const noexcept {
    if (run_bytes != nullptr) *run_bytes += bytes;
  }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes, side destination) const {
    // What the device lacks was last written by the host or by nobody, so an upload has nothing to follow.
    paced.copy({stream, destination == side::host, bytes_before()}, {to, from, bytes}, destination,
               [&](stream_id on, const copy_order& part) {
                 device.copy(on, part.to, part.from, part.bytes, destination);
               });
    add_to_run(bytes);
    count(destination, 1, bytes);
  }

  void count(side destination, std::size_t copies, std::size_t bytes) const noexcept {
    traffic& counts = destination == side::device ? uploads : downloads;
    counts.copies.add(copies);
    counts.bytes.add(bytes);
  }
};

/// A buffer's memory: what its placement needs on each side, and what must be copied before a side uses it. It
/// enqueues copies but orders nothing; the caller has a claim on the buffer and places the waits.
class TASUKI_ANALYSED(capability("mutex")) storage {
 public:
  /// With `foreign`, that memory holds the contents, and nothing is allocated but staging.
  storage(heap& memory, placement kind, std::size_t bytes, std::byte* foreign = nullptr);

  [[nodiscard]] placement kind() const noexcept { return kind_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }

  /// Whether the host goes through staging areas.
  [[nodiscard]] bool staged() const noexcept { return kind_ == placement::device; }

  /// Whether each side has a copy of its own.
  [[nodiscard]] bool mirrors() const noexcept {
    return kind_ == placement::mirrored || kind_ == placement::evictable;
  }

  /// Whether its device memory comes and goes. Then its home there is only addresses.
  [[nodiscard]] bool is_paged() const noexcept { return addresses_ != nullptr; }

  /// The memory that a side uses. Empty for the host's side of a staged buffer.
  region& home(side where) noexcept {
    if (kind_ == placement::mapped) return host_;
    return kind_ == placement::managed || where == side::device ? device_ : host_;
  }

  /// What is allocated when the buffer is made, and then given to `initialize`. Null for a mirrored one.
  region* eager_region() noexcept;
  void initialize();

  void set_returning() noexcept;
  [[nodiscard]] std::size_t allocated(side charged_to) const noexcept;

  /// True if a device job has nothing to copy, to wait for or to note here, which is the steady state. It needs
  /// no lock: only a claim that conflicts with the caller's could make it false in a way that matters.
  [[nodiscard]] bool resident_on_device(bool exclusive) const noexcept {
    return resident_.load() >= (exclusive ? resident::for_writes : resident::for_reads);
  }

  /// The same for a part, which can be so although the whole is not. It takes the lock.
  [[nodiscard]] bool resident_on_device(byte_range range, bool exclusive, done_test is_done);

  /// Everything below needs this lock. It is held while copies are enqueued, so only users of this buffer take
  /// it.
  void lock() noexcept TASUKI_ANALYSED(acquire_capability()) TASUKI_UNANALYSED { guard_.lock(); }
  [[nodiscard]] bool try_lock() noexcept TASUKI_UNANALYSED { return guard_.try_lock(); }
  void unlock() noexcept TASUKI_ANALYSED(release_capability()) TASUKI_UNANALYSED {
    note_residency();
    guard_.unlock();
  }

  /// Copies into each side that may still be running.
  fence_map& pending_copies(side where) noexcept { return where == side::host ? to_host_ : to_device_; }

  /// With `aligned_throughout`, each byte is aligned there as it is on the device. Otherwise the first is
  /// aligned for any type.
  staging_ptr staging_for(byte_range range, bool aligned_throughout);

  /// Those that hold all of the range. It takes the lock itself.
  [[nodiscard]] std::vector<staging_ptr> staging_over(byte_range range) {
    const lock_guard lock(*this);
    return staging_ ? staging_->areas_over(range) : std::vector<staging_ptr>();
  }

  /// Whether an access in this mode wants the present contents on its side.
  [[nodiscard]] bool wants_contents(bool overwrites) const noexcept {
    return !overwrites || kind_ == placement::managed;
  }

  /// Whether `fetch` would enqueue anything.
  [[nodiscard]] bool needs_stream(byte_range range, side where) const;
  void fetch(const copy_channel& channel, byte_range range, side where);
  void fetch(const copy_channel& channel, staging_area& into);
  /// Supplies the zeros that the host lacks, which needs no stream.
  void zero_on_host(byte_range range);

  /// These come before an overwrite, which copies nothing in. They zero what may still be the bytes of the
  /// memory's last owner, so each byte pays once.
  void scrub(const copy_channel& channel, byte_range range);
  void scrub_on_host(byte_range range);

  /// For a range that the host has all of, and that no copy uses.
  void drop_device_copy(byte_range range);

  void write_back(const copy_channel& channel, const staging_area& from, byte_range range);

  /// That side, or that staging area, now has the only current copy of the range.
  void written(byte_range range, side where, const staging_area* through = nullptr);

 private:
  enum class resident : std::uint8_t { no, for_reads, for_writes };

  [[nodiscard]] bool tracks_copies() const noexcept { return kind_ != placement::mapped && bytes_ != 0; }

  template <class Zero>
  void scrub_with(byte_range range, side where, Zero zero);

  void note_fetched(const copy_channel& channel, byte_range range, side where);
  void note_residency() noexcept;

  mutex guard_;
  heap& heap_;
  placement kind_;
  std::size_t bytes_;
  std::shared_ptr<std::byte> addresses_;
  region host_;
  region device_;
  atomic<resident> resident_{resident::no};
  residency residency_;
  residency scrubbed_;  // "current" stands for "has been scrubbed"
  fence_map to_host_;
  fence_map to_device_;
  std::shared_ptr<staging_set> staging_;  // null until the host first uses it
};

using storage_lock = lock_guard<storage>;

/// Calls whose staging areas have the same key share one.
using staging_key = std::tuple<const storage*, std::size_t, std::size_t, std::size_t>;
inline staging_key key_of(const storage& data, const staging_area& on) noexcept {
  return {&data, on.range.begin, on.range.end, on.skew};
}

}  // namespace tasuki::detail
