#include "memory/storage.hpp"

#include <algorithm>
#include <cstring>

namespace tasuki::detail {

storage::storage(heap& memory, placement kind, std::size_t bytes, std::byte* foreign)
    : heap_(memory),
      kind_(kind),
      bytes_(bytes),
      addresses_(kind == placement::evictable && bytes != 0 && memory.page_bytes() != 0
                     ? memory.reserve_addresses(bytes)
                     : nullptr),
      host_(memory, memory_kind::pinned,
            foreign == nullptr && (mirrors() || kind == placement::mapped) ? bytes : 0,
            kind == placement::mapped),
      device_(memory, kind == placement::managed ? memory_kind::managed : memory_kind::device,
              foreign != nullptr || kind == placement::mapped || is_paged() ? 0 : bytes),
      residency_(bytes),
      scrubbed_(bytes),
      to_host_(bytes),
      to_device_(bytes) {
  if (is_paged()) device_.point_at(addresses_.get());
  if (foreign != nullptr) {
    home(side::device).point_at(foreign);
    residency_.written({0, bytes}, side::device);
  }
  note_residency();
}

region* storage::eager_region() noexcept {
  if (kind_ == placement::evictable) return &host_;  // so that a change can always be written back
  return kind_ == placement::mirrored ? nullptr : &home(side::device);
}

void storage::initialize() {
  // Where both sides share one copy, zeros made lazily by one reader would race with a reader on the other
  // side.
  if (bytes_ == 0 || (kind_ != placement::mapped && kind_ != placement::managed)) return;
  std::memset(home(side::host).data(), 0, bytes_);
  residency_.written({0, bytes_}, side::host);
}

void storage::set_returning() noexcept {
  host_.set_returning();
  device_.set_returning();
}

std::size_t storage::allocated(side charged_to) const noexcept {
  const region& memory = charged_to == side::host ? host_ : device_;
  return memory.missing() ? 0 : memory.bytes();
}

void storage::note_residency() noexcept {
  const bool for_reads = residency_.all_current(side::device) && to_device_.empty();
  const bool for_writes =
      for_reads && residency_.all_written(side::device) && to_host_.empty() && (!staging_ || staging_->empty());
  const resident for_less = for_reads ? resident::for_reads : resident::no;
  const resident now = !tracks_copies() || for_writes ? resident::for_writes : for_less;
  if (resident_.load() != now) resident_ = now;  // every job on the buffer reads that cache line
}

[[gnu::noinline]] bool storage::resident_on_device(byte_range range, bool exclusive, done_test is_done) {
  const storage_lock lock(*this);
  if (exclusive ? !residency_.is_written(range, side::device) || (staging_ && !staging_->empty())
                : !residency_.missing(range, side::device).empty())
    return false;
  fence_set running;
  to_device_.collect(range, running, is_done);
  if (exclusive) to_host_.collect(range, running, is_done);
  return running.empty();
}

staging_ptr storage::staging_for(byte_range range, bool aligned_throughout) {
  constexpr std::size_t max_alignment = 256;
  if (!staging_) staging_ = std::make_shared<staging_set>();
  const auto first = reinterpret_cast<std::uintptr_t>(device_.data() + range.begin);
  return staging_->area_for(range, aligned_throughout ? first % max_alignment : 0, heap_);
}

bool storage::needs_stream(byte_range range, side where) const {
  return tracks_copies() &&
         std::ranges::any_of(residency_.missing(range, where),
                             [&](const residency::gap& gap) { return where == side::device || !gap.zeros; });
}

void storage::note_fetched(const copy_channel& channel, byte_range range, side where) {
  if (channel.fetched != nullptr) channel.fetched->push_back({this, range, where});
}

void storage::fetch(const copy_channel& channel, byte_range range, side where) {
  if (!tracks_copies()) return;
  const side other = opposite(where);
  for (const auto& [part, zeros] : residency_.missing(range, where)) {
    if (zeros && where == side::host) continue;  // `zero_on_host` makes those
    std::byte* const to = home(where).data() + part.begin;
    note_fetched(channel, part, where);
    if (kind_ == placement::managed) {
      channel.device.prefetch(channel.stream, to, part.size(), where);
      channel.count(where, 1, part.size());
      residency_.written(part, where);  // pages move; they are not duplicated
    } else if (!zeros) {
      if (channel.group != nullptr && !channel.paced.paces(channel.bytes_before(), part.size())) {
        channel.group->push_back({this, part, where});
        channel.add_to_run(part.size());
      } else {
        channel.copy(to, home(other).data() + part.begin, part.size(), where);
      }
      residency_.filled(part, where);
    } else {
      channel.device.fill(channel.stream, to, 0, part.size());
      residency_.filled(part, where);
    }
  }
}

void storage::fetch(const copy_channel& channel, staging_area& into) {
  if (into.current) return;
  note_fetched(channel, into.range, side::host);
  channel.copy(into.at(into.range.begin), device_.data() + into.range.begin, into.range.size(), side::host);
  into.current = true;
}

void storage::zero_on_host(byte_range range) {
  if (!mirrors()) return;
  for (const auto& [part, zeros] : residency_.missing(range, side::host)) {
    if (!zeros) continue;
    std::memset(host_.data() + part.begin, 0, part.size());
    residency_.filled(part, side::host);
  }
}

template <class Zero>
void storage::scrub_with(byte_range range, side where, Zero zero) {
  if (residency_.all_current(where))
    range = {0, bytes_};  // that zeroes nothing, and keeps the map in one piece
  for (const residency::gap& unscrubbed : scrubbed_.missing(range, where)) {
    for (const residency::gap& stale : residency_.missing(unscrubbed.range, where))
      zero(home(where).data() + stale.range.begin, stale.range.size());
    scrubbed_.filled(unscrubbed.range, where);
  }
}

void storage::scrub(const copy_channel& channel, byte_range range) {
  scrub_with(range, side::device,
             [&](std::byte* from, std::size_t bytes) { channel.device.fill(channel.stream, from, 0, bytes); });
}

void storage::scrub_on_host(byte_range range) {
  if (!mirrors()) return;
  scrub_with(range, side::host, [](std::byte* from, std::size_t bytes) { std::memset(from, 0, bytes); });
}

void storage::drop_device_copy(byte_range range) {
  residency_.evicted(range);
  scrubbed_.evicted(range);  // its next pages may have been anyone's
}

void storage::write_back(const copy_channel& channel, const staging_area& from, byte_range range) {
  channel.copy(device_.data() + range.begin, from.at(range.begin), range.size(), side::device);
  written(range, side::device, &from);
}

void storage::written(byte_range range, side where, const staging_area* through) {
  if (!tracks_copies()) return;
  residency_.written(range, where);
  if (staging_) staging_->invalidate(range, through);
}

}  // namespace tasuki::detail
