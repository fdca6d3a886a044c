#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <tasuki/options.hpp>
#include <tuple>
#include <vector>

#include "base/byte_range.hpp"
#include "base/stripes.hpp"
#include "base/sync.hpp"
#include "memory/heap.hpp"
#include "memory/residency.hpp"
#include "order/mark.hpp"

namespace tasuki::detail {

/// The host's copy of one range of a `device` buffer, shared by the leases on exactly that range.
struct window {
  window(heap& memory, byte_range covered) noexcept;

  /// Zeroes it unless it is current. Needs the storage locked.
  void scrub() const noexcept;

  const byte_range range;
  region pinned;
  bool current = false;  ///< Guarded by the storage.
};
using window_ptr = std::shared_ptr<window>;

struct traffic {
  counter copies;
  counter bytes;
};

class copy_group;

/// A stream to enqueue copies on, and the counts to keep.
struct copy_channel {
  backend& device;
  stream_id stream;
  traffic& uploads;
  traffic& downloads;
  copy_group* group = nullptr;  ///< Takes a mirrored buffer's copies, to make them in one call.

  void copy(std::byte* to, const std::byte* from, std::size_t bytes, side destination) const {
    device.copy(stream, to, from, bytes, destination);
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
class storage {
 public:
  /// With `foreign`, that memory holds the contents, and nothing is allocated but staging.
  storage(heap& memory, placement kind, std::size_t bytes, std::byte* foreign = nullptr);

  [[nodiscard]] placement kind() const noexcept { return kind_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }

  /// Whether the host goes through windows.
  [[nodiscard]] bool staged() const noexcept { return kind_ == placement::device; }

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
  [[nodiscard]] bool settled_on_device(bool exclusive) const noexcept {
    return settled_.load() >= (exclusive ? settled::for_writes : settled::for_reads);
  }

  /// Guards everything below. It is held while copies are enqueued, so only users of this buffer take it.
  mutex guard;

  /// Copies into each side that may still be running.
  mark_set& arrivals(side where) noexcept { return where == side::host ? to_host_ : to_device_; }

  /// Call before unlocking, after any change.
  void settle() noexcept;

  window_ptr window_for(byte_range range);

  /// Whether an access in this mode wants the present contents on its side.
  [[nodiscard]] bool wants_contents(bool overwrites) const noexcept {
    return !overwrites || kind_ == placement::managed;
  }

  /// Whether `fetch` would enqueue anything.
  [[nodiscard]] bool needs_stream(byte_range range, side where) const;
  void fetch(const copy_channel& channel, byte_range range, side where);
  void fetch(const copy_channel& channel, window& into);
  /// Supplies the zeros that the host lacks, which needs no stream.
  void zero_on_host(byte_range range);

  /// These come before an overwrite, which copies nothing in. They zero what may still be the bytes of the
  /// memory's last owner, so each byte pays once.
  void scrub(const copy_channel& channel, byte_range range);
  void scrub_on_host(byte_range range);

  void write_back(const copy_channel& channel, const window& from, byte_range range);

  /// That side, or that window, now has the only current copy of the range.
  void written(byte_range range, side where, const window* through = nullptr);

 private:
  enum class settled : std::uint8_t { no, for_reads, for_writes };

  [[nodiscard]] bool tracks_copies() const noexcept { return kind_ != placement::mapped && bytes_ != 0; }

  template <class Zero>
  void scrub_with(byte_range range, side where, Zero zero);

  heap& heap_;
  placement kind_;
  std::size_t bytes_;
  region host_;
  region device_;
  std::atomic<settled> settled_{settled::no};
  residency residency_;
  residency scrubbed_;  // "current" stands for "has been scrubbed"
  mark_set to_host_;
  mark_set to_device_;
  std::vector<std::weak_ptr<window>> windows_;
};

/// Tasks whose windows have the same key share one.
using window_key = std::tuple<const storage*, std::size_t, std::size_t>;
inline window_key key_of(const storage& data, const window& on) noexcept {
  return {&data, on.range.begin, on.range.end};
}

}  // namespace tasuki::detail
