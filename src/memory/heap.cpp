#include "memory/heap.hpp"

#include <algorithm>
#include <utility>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"

namespace tasuki::detail {
namespace {

const char* name_of(side which) { return which == side::host ? "pinned" : "device"; }

std::size_t limit_from(std::size_t asked, std::size_t by_default, std::size_t most) {
  return asked == 0 ? by_default : std::min(asked, most);
}

}  // namespace

region::region(heap& owner, memory_kind kind, std::size_t bytes) noexcept
    : owner_(owner), kind_(kind), bytes_(owner.pool_of(kind).rounded(bytes)) {}

region::~region() {
  if (block_.data != nullptr) owner_.pool_of(kind_).free(block_);
  if (charged_) owner_.refund(*this);
}

void region::set_returning() noexcept {
  if (bytes_ == 0) return;
  const lock_guard lock(owner_.guard_);
  if (charged_ && !returning_) owner_.account_of(charged_to()).returning += bytes_;
  returning_ = true;
}

heap::heap(backend& device, const options& settings, std::function<void()> on_relief)
    : accounts_{{{limit_from(settings.max_pinned_bytes, host_memory_bytes() / 2, host_memory_bytes())},
                 {limit_from(settings.max_device_bytes, device.info().memory_bytes,
                             device.info().memory_bytes)}}},
      pools_{{{device, memory_kind::device, limit(side::device)},
              {device, memory_kind::pinned, limit(side::host)},
              {device, memory_kind::managed, limit(side::device)}}},
      on_relief_(std::move(on_relief)) {
  const auto reserve = [this](side which, memory_kind kind, std::size_t bytes) {
    if (bytes <= limit(which) && pool_of(kind).reserve(bytes)) return;
    throw failure(errc::out_of_memory,
                  concat("cannot reserve ", bytes, " ", name_of(which), " bytes; the limit is ", limit(which)));
  };
  reserve(side::device, memory_kind::device, settings.reserve_device_bytes);
  reserve(side::host, memory_kind::pinned, settings.reserve_pinned_bytes);
}

heap::forecast heap::consider_locked(side which, regions wanted, std::size_t more) const {
  std::size_t needed = more;
  for (const region* each : wanted) needed += each->charged_ ? 0 : each->bytes_;
  if (needed == 0) return {outlook::fits, 0, SIZE_MAX};
  const account& now = account_of(which);
  const std::size_t kept = now.used - now.returning;
  if (kept + needed > now.limit) return {outlook::hopeless, needed, 0};
  return {now.used + needed <= now.limit ? outlook::fits : outlook::later, needed, now.limit - kept - needed};
}

heap::forecast heap::consider(side which, regions wanted, std::size_t more) {
  const lock_guard lock(guard_);
  return consider_locked(which, wanted, more);
}

heap::headroom heap::room(side which) {
  const lock_guard lock(guard_);
  const account& now = account_of(which);
  return {now.limit - now.used, now.limit - now.used + now.returning};
}

heap::outlook heap::charge(regions wanted) {
  const lock_guard lock(guard_);
  const outlook verdict = consider_locked(wanted.front()->charged_to(), wanted, 0).verdict;
  if (verdict != outlook::fits) return verdict;
  for (region* each : wanted) {
    if (std::exchange(each->charged_, true)) continue;
    account& now = account_of(each->charged_to());
    now.used += each->bytes_;
    now.peak = std::max(now.peak, now.used);
    if (each->returning_) now.returning += each->bytes_;
  }
  return verdict;
}

void heap::refund(region& unused) noexcept {
  {
    const lock_guard lock(guard_);
    if (!std::exchange(unused.charged_, false)) return;
    account& now = account_of(unused.charged_to());
    now.used -= unused.bytes_;
    if (unused.returning_) now.returning -= unused.bytes_;
  }
  on_relief_();
}

/// False if another call that wanted the region has failed and taken the charge back.
bool heap::allocate(region& wanted, const std::function<void()>& reclaim) {
  const lock_guard lock(wanted.allocating_);
  if (!wanted.missing()) return true;
  if (const lock_guard accounts(guard_); !wanted.charged_) return false;
  pool& source = pool_of(wanted.kind_);
  wanted.block_ = source.allocate(wanted.bytes_);
  if (wanted.block_.data == nullptr) {
    reclaim();
    trim();
    wanted.block_ = source.allocate(wanted.bytes_);
  }
  if (wanted.block_.data == nullptr) {
    const memory_statistics now = statistics(wanted.charged_to());
    throw failure(errc::out_of_memory,
                  concat("the driver refused ", wanted.bytes_, " ", name_of(wanted.charged_to()),
                         " bytes; this runtime holds ", now.pooled, " of its limit of ", now.limit));
  }
  wanted.data_ = wanted.block_.data;
  return true;
}

heap::outlook heap::provide(regions wanted, const std::function<void()>& reclaim) {
  for (;;) {
    if (const outlook verdict = charge(wanted); verdict != outlook::fits) return verdict;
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

std::string heap::shortage(side which, regions wanted, std::size_t more) {
  const lock_guard lock(guard_);
  const account& now = account_of(which);
  const std::size_t needed = consider_locked(which, wanted, more).needed;
  const std::string need = concat(needed, " ", name_of(which), " bytes are needed, ");
  if (needed > now.limit) return concat(need, "which is more than the limit of ", now.limit);
  return concat(need, "but ", now.used, " of the limit of ", now.limit, " are in use, ", now.returning,
                " of them by staging and dropped buffers");
}

memory_statistics heap::statistics(side which) {
  const std::size_t pooled =
      which == side::host ? pool_of(memory_kind::pinned).pooled()
                          : pool_of(memory_kind::device).pooled() + pool_of(memory_kind::managed).pooled();
  const lock_guard lock(guard_);
  const account& now = account_of(which);
  return {now.used, now.peak, pooled, now.limit};
}

std::size_t heap::trim() {
  std::size_t bytes = 0;
  for (pool& each : pools_) bytes += each.trim();
  return bytes;
}

}  // namespace tasuki::detail
