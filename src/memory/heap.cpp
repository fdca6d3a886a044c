#include "memory/heap.hpp"

#include <algorithm>
#include <utility>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "memory/mapping_pool.hpp"
#include "memory/paged_pool.hpp"
#include "memory/slab_pool.hpp"

namespace tasuki::detail {
namespace {

/// Blocks may strand this much of their pages before that counts against the limit.
constexpr std::size_t tolerated_pages = 3;

const char* name_of(side which) { return which == side::host ? "pinned" : "device"; }

std::size_t round_up(std::size_t bytes, std::size_t step) { return (bytes + step - 1) / step * step; }

std::size_t less_by(std::size_t bytes, std::size_t less) { return bytes - std::min(bytes, less); }

std::size_t limit_of(side which, const options& settings, const device_info& device) {
  const bool on_host = which == side::host || device.shares_host_memory;
  const std::size_t on_device = which == side::device ? device.memory_bytes : SIZE_MAX;
  const std::size_t most = std::min(on_device, on_host ? host_memory_bytes() : SIZE_MAX);
  const std::size_t asked = which == side::host ? settings.max_pinned_bytes : settings.max_device_bytes;
  const std::size_t by_default = on_host ? host_memory_bytes() / 2 : most;
  return std::min(asked != 0 ? asked : by_default, most);
}

}  // namespace

// Managed memory migrates by pages, so two buffers must not share one.
region::region(heap& owner, memory_kind kind, std::size_t bytes, bool unbroken) noexcept
    : owner_(owner),
      kind_(kind),
      unbroken_(unbroken),
      bytes_(round_up(bytes, kind == memory_kind::managed ? 4096 : 256)) {
  if (owner.needs_own_mapping(unbroken, bytes_)) bytes_ = round_up(bytes_, owner.pinned_page_bytes_);
}

region::~region() {
  if (block_.data != nullptr) owner_.free(*this);
  if (charged_) owner_.refund(*this);
}

void region::set_returning() noexcept {
  if (bytes_ == 0) return;
  const lock_guard lock(owner_.guard_);
  if (charged_ && !returning_) owner_.account_of(charged_to()).add_returning(*this);
  returning_ = true;
}

void region::set_kept() {
  {
    const lock_guard lock(owner_.guard_);
    if (!std::exchange(returning_, false) || !charged_) return;
    owner_.account_of(charged_to()).remove_returning(*this);
  }
  owner_.told_.on_relief();  // those who wait for it must give up
}

heap::heap(backend& device, const options& settings, timer& chores, listener told)
    : device_(device),
      told_(std::move(told)),
      page_bytes_(device.info().page_bytes(memory_kind::device)),
      pinned_page_bytes_(device.info().page_bytes(memory_kind::pinned)),
      accounts_{account(limit_of(side::host, settings, device.info())),
                account(limit_of(side::device, settings, device.info()))},
      spares_(chores, [this] { return trim_graphs(); }) {
  for (const memory_kind kind : {memory_kind::device, memory_kind::pinned, memory_kind::managed}) {
    driver_account& source = account_of(side_of(kind)).driver;
    std::unique_ptr<block_pool>& made = pools_[static_cast<std::size_t>(kind)];
    if (const std::size_t page = device.info().page_bytes(kind); page != 0) {
      made = std::make_unique<paged_pool>(device, kind, page, source);
    } else {
      made = std::make_unique<slab_pool>(device, kind, source, told_.is_quiet);
    }
    source.add(*made);
    spares_.add(*made);
  }
  driver_account& pinned = account_of(side::host).driver;
  pools_.back() = std::make_unique<mapping_pool>(device, pinned);
  pinned.add(*pools_.back());
  spares_.add(*pools_.back());
  for (const auto& [kind, bytes] : {std::pair(memory_kind::device, settings.reserve_device_bytes),
                                    std::pair(memory_kind::pinned, settings.reserve_pinned_bytes)}) {
    const side which = side_of(kind);
    if (bytes == 0 || (bytes <= limit(which) && pool_of(kind).reserve(round_up(bytes, 256)))) continue;
    throw failure(errc::out_of_memory,
                  concat("cannot reserve ", bytes, " ", name_of(which), " bytes; the limit is ", limit(which)));
  }
}

// What fits.

/// Only what is beyond the tolerance.
block_pool::waste heap::waste_of(side which) const noexcept {
  if (which == side::device) return pool_of(memory_kind::device).wasted(tolerated_pages);
  block_pool::waste all = pool_of(memory_kind::pinned).wasted(tolerated_pages);
  all.stranded += pools_.back()->wasted(tolerated_pages).stranded;
  return all;
}

/// What the limit leaves for new pages.
std::size_t heap::unused(side which) const noexcept {
  return less_by(limit(which) - account_of(which).used, waste_of(which).stranded);
}

heap::headroom heap::room_locked(side which) const noexcept {
  const account& now = account_of(which);
  const std::size_t left = now.limit - now.used;
  const std::size_t at_once = std::max(unused(which), std::min(left, waste_of(which).largest_hole));
  // Whatever comes back may be what strands the pages.
  return {at_once, now.returning != 0 ? left + now.returning : at_once};
}

heap::headroom heap::room(side which) {
  const lock_guard lock(guard_);
  return room_locked(which);
}

heap::forecast heap::consider_locked(side which, regions wanted, std::size_t more) const {
  std::size_t needed = more;
  for (const region* each : wanted) needed += each->charged_ ? 0 : each->bytes_;
  if (needed == 0) return {outlook::fits, 0, SIZE_MAX};
  const headroom room = room_locked(which);
  if (needed > room.later) return {outlook::hopeless, needed, 0};
  if (needed <= room.now) return {outlook::fits, needed, room.later - needed};
  return {outlook::later, needed, std::min(room.later - needed, account_of(which).returning - 1)};
}

heap::forecast heap::consider(side which, regions wanted, std::size_t more) {
  const lock_guard lock(guard_);
  return consider_locked(which, wanted, more);
}

// Regions.

heap::outlook heap::charge(regions wanted, std::size_t passed) {
  const side which = wanted.front()->charged_to();
  const lock_guard lock(guard_);
  const forecast seen = consider_locked(which, wanted, 0);
  if (seen.verdict != outlook::fits) return seen.verdict;
  account& now = account_of(which);
  if (passed != 0 && passed + now.passing > seen.slack) return outlook::later;
  if (now.evictable != 0 && crowding_locked(seen.needed) != 0) return outlook::crowded;
  for (region* each : wanted) {
    if (std::exchange(each->charged_, true)) continue;
    now.used += each->bytes_;
    each->has_passed_ = passed != 0;
    if (each->returning_) now.add_returning(*each);
  }
  now.note_peak();
  return outlook::fits;
}

void heap::refund(region& unused) noexcept {
  {
    const lock_guard lock(guard_);
    if (!std::exchange(unused.charged_, false)) return;
    account& now = account_of(unused.charged_to());
    now.used -= unused.bytes_;
    if (unused.returning_) now.remove_returning(unused);
  }
  told_.on_relief();
}

/// False if it is to be charged anew: another call that wanted it has failed and taken the charge back, or
/// evictable pages must make way.
bool heap::allocate(region& wanted, const std::function<void()>& reclaim) {
  const lock_guard lock(wanted.allocating_);
  if (!wanted.missing()) return true;
  if (const lock_guard accounts(guard_); !wanted.charged_) return false;
  scope_exit leaves_pages([this] { spares_.notice_spare(); });
  block_pool& source = pool_of(wanted);
  const auto from_pool = [&] {
    return wanted.unbroken_ ? source.allocate_unbroken(wanted.bytes_) : source.allocate(wanted.bytes_);
  };
  wanted.block_ = from_pool();
  if (wanted.block_.data == nullptr) {
    reclaim();
    trim();
    wanted.block_ = from_pool();
  }
  if (wanted.block_.data == nullptr) {
    if (wanted.charged_to() == side::device && make_way_for_others(wanted.bytes_)) return false;
    throw refusal(wanted.charged_to(), wanted.bytes_);
  }
  leaves_pages.dismiss();
  device_.note_reused(wanted.kind_, wanted.block_.data, wanted.bytes_);
  wanted.data_ = wanted.block_.data;
  return true;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
void heap::free(region& unused) noexcept {
  device_.note_freed(unused.kind_, unused.block_.data, unused.bytes_);
  pool_of(unused).free(unused.block_);
  spares_.notice_spare();
}

heap::outlook heap::provide(regions wanted, const std::function<void()>& reclaim, std::size_t passed) {
  for (;;) {
    if (const outlook verdict = charge(wanted, passed); verdict != outlook::fits) return verdict;
    const scope_exit refund_the_rest([&] {
      for (region* each : wanted) {
        const lock_guard lock(each->allocating_);
        if (each->missing()) refund(*each);
      }
    });
    if (std::ranges::all_of(wanted, [&](region* each) { return allocate(*each, reclaim); }))
      return outlook::fits;
  }
}

std::size_t heap::trim() {
  std::size_t bytes = 0;
  for (const auto& each : pools_) {
    while (const std::size_t more = each->give_back_one(spare::any)) bytes += more;
  }
  if (graph_trims_due_.load() != 0) device_.trim_graph_memory();
  return bytes;
}

// Evictable pages.

std::shared_ptr<std::byte> heap::reserve_addresses(std::size_t bytes) {
  const std::size_t whole = round_up(bytes, page_bytes_);
  auto* const base = static_cast<std::byte*>(device_.reserve(memory_kind::device, whole));
  if (base == nullptr)
    throw failure(errc::out_of_memory, concat("the driver has no run of ", whole, " addresses"));
  return {base, [this, whole](std::byte* unused) { device_.unreserve(memory_kind::device, unused, whole); }};
}

std::size_t heap::crowding_locked(std::size_t more) const noexcept {
  const account& now = account_of(side::device);
  std::size_t room = unused(side::device);
  if (refusal_holds_until_ != time_point{} && clock::now() < refusal_holds_until_)
    room = std::min(room, less_by(obtainable_, now.used));
  return less_by(now.evictable + more, room);
}

std::size_t heap::crowding(std::size_t more) {
  const lock_guard lock(guard_);
  return crowding_locked(more);
}

bool heap::charge_pages(std::size_t bytes) {
  const lock_guard lock(guard_);
  account& now = account_of(side::device);
  if (now.evictable + bytes > unused(side::device)) return false;
  now.evictable += bytes;
  now.note_peak();
  return true;
}

void heap::refund_pages(std::size_t bytes) noexcept {
  const lock_guard lock(guard_);
  account_of(side::device).evictable -= bytes;
}

bool heap::map_pages(std::byte* at, std::size_t bytes) {
  driver_account& source = account_of(side::device).driver;
  source.take(bytes);
  scope_exit refund([&] { source.refund(bytes); });
  const auto map = [&] { return device_.map(memory_kind::device, at, bytes); };
  const auto after_trimming = [&] {
    while (pool_of(memory_kind::device).give_back_one(spare::any) != 0) {
    }
    return map();
  };
  if (!map() && !after_trimming()) return false;
  refund.dismiss();
  device_.note_reused(memory_kind::device, at, bytes);
  return true;
}

void heap::unmap_pages(std::byte* at, std::size_t bytes) noexcept {
  device_.note_freed(memory_kind::device, at, bytes);
  device_.unmap(memory_kind::device, at, bytes);
  account_of(side::device).driver.refund(bytes);
  refund_pages(bytes);
}

/// The default limit is the whole device, of which the driver and other processes have a part. What is left
/// beside the pages also lets the driver load kernels and make graphs.
bool heap::make_way_for_others(std::size_t refused) {
  constexpr std::chrono::seconds for_a_while(5);
  const lock_guard lock(guard_);
  const account& now = account_of(side::device);
  obtainable_ = less_by(now.used + now.evictable, refused + (now.evictable / 64));
  refusal_holds_until_ = clock::now() + for_a_while;
  return now.evictable != 0;
}

// Graphs.

std::shared_ptr<void> heap::charge_graph(std::size_t bytes) {
  account& now = account_of(side::device);
  if (const lock_guard lock(guard_); bytes <= unused(side::device)) {
    now.used += bytes;
    now.note_peak();
  } else {
    throw failure(errc::out_of_memory, concat("the graph's body allocates ", bytes, " device bytes, but ",
                                              now.used, " of the limit of ", now.limit, " are in use"));
  }
  now.driver.take(bytes);
  const auto refund = [this, &now, bytes](void*) {
    {
      const lock_guard lock(guard_);
      now.used -= bytes;
    }
    now.driver.refund(bytes);
    graph_trims_due_ = rounds_until_stale;
    spares_.notice_spare();
    told_.on_relief();
  };
  return {this, refund};
}

/// The driver keeps a graph's memory after the graph. It is asked in several rounds, as the last job may still
/// run.
bool heap::trim_graphs() {
  if (!try_decrement(graph_trims_due_)) return false;
  device_.trim_graph_memory();
  return true;
}

// Figures.

failure heap::refusal(side which, std::size_t bytes) {
  return {errc::out_of_memory,
          concat("the driver refused ", bytes, " ", name_of(which), " bytes; this runtime holds ",
                 account_of(which).driver.taken(), " of its limit of ", limit(which))};
}

std::string heap::shortage(side which, regions wanted, std::size_t more) {
  const lock_guard lock(guard_);
  const account& now = account_of(which);
  const std::size_t needed = consider_locked(which, wanted, more).needed;
  const std::string need = concat(needed, " ", name_of(which), " bytes are needed, ");
  if (needed > now.limit) {
    const bool for_pages = which == side::device && more != 0;
    return concat(need, "which is more than the limit of ", now.limit,
                  for_pages ? concat("; evictable buffers take whole pages of ", page_bytes_,
                                     " bytes, and a job can name slices")
                            : "");
  }
  const std::size_t stranded = waste_of(which).stranded;
  return concat(
      need, "but ", now.used, " of the limit of ", now.limit, " are in use, of which ", now.returning,
      " will come back from staging and dropped buffers",
      stranded != 0 ? concat(", and ", stranded, " more lie between buffers in pages that they keep") : "");
}

memory_statistics heap::statistics(side which) {
  const lock_guard lock(guard_);
  const account& now = account_of(which);
  return {now.used + now.evictable, now.peak, now.driver.taken(), now.limit};
}

}  // namespace tasuki::detail
