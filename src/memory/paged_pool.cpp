#include "memory/paged_pool.hpp"

#include <algorithm>

#include "base/scope_exit.hpp"

namespace tasuki::detail {

paged_pool::~paged_pool() {
  for (arena& each : arenas_) {
    for (const page& held : each) {
      if (held.mapped) device_.unmap(kind_, held.data, page_bytes_);
    }
    device_.unreserve(kind_, each.front().data, each.size() * page_bytes_);
  }
}

std::span<paged_pool::page> paged_pool::pages_of(const pool_block& used) const noexcept {
  arena& home = *static_cast<arena*>(used.home);
  const auto offset = static_cast<std::size_t>(used.data - home.front().data);
  const std::size_t first = offset / page_bytes_;
  return std::span(home).subspan(first, ((offset + used.bytes - 1) / page_bytes_) + 1 - first);
}

// Blocks.

pool_block paged_pool::allocate(std::size_t bytes, bool unbroken) {
  pool_block found;
  std::size_t unmapped = 0;
  for (;;) {
    {
      const lock_guard lock(guard_);
      found = find(bytes, unbroken);
      if (found.data != nullptr) {
        unmapped = hold(found);
        break;
      }
    }
    if (!add_arena(bytes)) return {};
  }
  if (unmapped == 0) return found;
  scope_exit give_back([&] { free(found); });
  // Finding out page by page would take seconds, and leave other processes nothing meanwhile.
  constexpr std::size_t many_pages = 64;
  if (unmapped > many_pages && unmapped * page_bytes_ > device_.available(kind_)) return {};
  if (!std::ranges::all_of(pages_of(found), [this](page& each) { return map(each); })) return {};
  give_back.dismiss();
  return found;
}

pool_block paged_pool::find(std::size_t bytes, bool unbroken) {
  if (bytes >= page_bytes_) {
    small_.move_whole(page_bytes_, large_);  // only now, or each small request would take a page and return it
    return large_.take(bytes, unbroken ? page_bytes_ : 1);
  }
  for (;;) {
    const pool_block found = unbroken ? small_.take_within(bytes, page_bytes_) : small_.take(bytes);
    if (found.data != nullptr) return found;
    const pool_block more = large_.take(page_bytes_, page_bytes_);
    if (more.data == nullptr) return {};
    small_.add(more);
  }
}

/// Gives the number of its pages that are not mapped.
std::size_t paged_pool::hold(const pool_block& used) {
  std::size_t unmapped = 0;
  for (page& each : pages_of(used)) {
    if (each.blocks++ == 0) ++touched_pages_;
    each.unlink();
    unmapped += each.mapped ? 0 : 1;
  }
  used_bytes_ += used.bytes;
  peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  note_waste();
  return unmapped;
}

void paged_pool::free(const pool_block& freed) {
  const lock_guard lock(guard_);
  (freed.bytes < page_bytes_ ? small_ : large_).add(freed);
  for (page& each : pages_of(freed)) {
    if (--each.blocks != 0) continue;
    --touched_pages_;
    each.idle_since = round_;
    if (each.mapped) idle(each.kept).push_back(each);
  }
  used_bytes_ -= freed.bytes;
  note_waste();
}

void paged_pool::note_waste() noexcept {
  // Figures for the heap's limits, which pair with nothing.
  stranded_.store((touched_pages_ * page_bytes_) - used_bytes_, std::memory_order_relaxed);
  largest_hole_.store(std::min(small_.largest(), page_bytes_ - 1), std::memory_order_relaxed);
}

block_pool::waste paged_pool::wasted(std::size_t ignored_pages) const noexcept {
  const std::size_t all = stranded_.load();
  return {all - std::min(all, ignored_pages * page_bytes_), largest_hole_.load()};
}

bool paged_pool::reserve(std::size_t bytes) {
  const pool_block all = allocate((bytes + page_bytes_ - 1) / page_bytes_ * page_bytes_);
  if (all.data == nullptr) return false;
  {
    const lock_guard lock(guard_);
    for (page& each : pages_of(all)) each.kept = tenure::reserve;
  }
  free(all);
  return true;
}

/// Addresses cost nothing, and the fewer runs there are, the more freed blocks can merge.
bool paged_pool::add_arena(std::size_t bytes) {
  constexpr std::size_t spare_pages = 512;
  const std::size_t needed = (bytes + page_bytes_ - 1) / page_bytes_;
  for (const std::size_t pages :
       {(2 * needed) + std::min(spare_pages, 2 * account_.left() / page_bytes_), needed}) {
    arena made(pages);
    auto* const base = static_cast<std::byte*>(device_.reserve(kind_, pages * page_bytes_));
    if (base == nullptr) continue;
    for (std::size_t i = 0; i != pages; ++i) made[i].data = base + (i * page_bytes_);
    const lock_guard lock(guard_);
    large_.add({base, pages * page_bytes_, &arenas_.emplace_back(std::move(made))});
    return true;
  }
  return false;
}

// Pages.

/// For a page that the caller's block touches. A neighbour's caller may be at it too.
bool paged_pool::map(page& wanted) {
  if (const lock_guard lock(guard_); wanted.mapped) return true;
  // These two unmap other pages, so they come before this one's lock.
  move_an_idle_page();
  account_.take(page_bytes_);
  scope_exit refund([&] { account_.refund(page_bytes_); });
  const lock_guard changing(wanted.changing);
  if (wanted.mapped) return true;
  if (!device_.map(kind_, wanted.data, page_bytes_)) return false;
  refund.dismiss();
  const lock_guard lock(guard_);
  wanted.mapped = true;
  ++mapped_pages_;
  return true;
}

void paged_pool::move_an_idle_page() {
  page* oldest = nullptr;
  {
    const lock_guard lock(guard_);
    const std::size_t most = std::max(peak_bytes_ + (peak_bytes_ / 4), 4 * page_bytes_) / page_bytes_;
    if (mapped_pages_ < most || idle(tenure::movable).empty()) return;
    oldest = &idle(tenure::movable).front();
    oldest->unlink();
  }
  unmap(*oldest, tenure::settled);
}

std::size_t paged_pool::give_back_one(spare which) {
  for (;;) {
    page* oldest = nullptr;
    {
      const lock_guard lock(guard_);
      for (page_list& each : std::span(idle_).first(which == spare::any ? 3 : 2)) {
        if (each.empty() || (which == spare::stale && round_ - each.front().idle_since < rounds_until_stale))
          continue;
        oldest = &each.front();
        break;
      }
      if (oldest == nullptr) return 0;
      oldest->unlink();
    }
    if (unmap(*oldest, tenure::movable)) return page_bytes_;
  }
}

/// False if a block has come to touch it meanwhile.
bool paged_pool::unmap(page& unwanted, tenure from_now_on) {
  const lock_guard changing(unwanted.changing);
  {
    const lock_guard lock(guard_);
    if (unwanted.blocks != 0 || !unwanted.mapped) return false;
    unwanted.unlink();
    unwanted.mapped = false;
    if (unwanted.kept != tenure::reserve) unwanted.kept = from_now_on;
    --mapped_pages_;
  }
  device_.unmap(kind_, unwanted.data, page_bytes_);
  account_.refund(page_bytes_);
  return true;
}

bool paged_pool::age() {
  const lock_guard lock(guard_);
  ++round_;
  peak_bytes_ = used_bytes_;
  return !idle(tenure::movable).empty() || !idle(tenure::settled).empty();
}

}  // namespace tasuki::detail
