#include "programs/page_table.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <new>

#include "machine/chance.hpp"
#include "machine/failure.hpp"
#include "machine/journal.hpp"

namespace sim {
namespace {

/// Never zeros, which would pass for a new buffer's.
void fill_with_junk(void* at, std::size_t bytes) noexcept {
  std::memset(at, static_cast<int>(between(1, UINT8_MAX)), bytes);
}

}  // namespace

void* page_table::reserve(std::size_t bytes, std::size_t page_bytes) {
  if (bytes == 0 || bytes % page_bytes != 0) fail("a reservation of ", bytes, " bytes is not of whole pages");
  auto* const base = static_cast<std::byte*>(::operator new(bytes, std::align_val_t{page_bytes}));
  reserved_.emplace(base, reservation{base + bytes, page_bytes});
  return base;
}

void page_table::unreserve(void* base, std::size_t bytes) noexcept {
  const auto* const begin = static_cast<const std::byte*>(base);
  const auto found = reserved_.find(begin);
  if (found == reserved_.end() || found->second.end != begin + bytes)
    fail("addresses were given back that are not those of one reservation");
  if (maps_any({begin, begin + bytes})) fail("a leak: addresses were given back with pages still mapped");
  ::operator delete(base, std::align_val_t{found->second.page_bytes});
  reserved_.erase(found);
}

void page_table::map(void* at, std::size_t bytes) {
  note("maps # bytes", bytes);
  const auto* const begin = static_cast<const std::byte*>(at);
  const reservation* const home = reservation_of(begin);
  if (home == nullptr || begin + bytes > home->end ||
      (reinterpret_cast<std::uintptr_t>(at) | bytes) % home->page_bytes != 0)
    fail("a mapping of ", bytes, " bytes is not of whole reserved pages");
  if (maps_any({begin, begin + bytes})) fail("a page was mapped twice");
  mapped_ends_.emplace(begin, begin + bytes);
  fill_with_junk(at, bytes);
}

void page_table::unmap(void* at, std::size_t bytes) noexcept {
  note("unmaps # bytes", bytes);
  const auto* const begin = static_cast<const std::byte*>(at);
  const auto found = mapped_ends_.find(begin);
  if (found == mapped_ends_.end() || found->second != begin + bytes)
    fail("pages were unmapped that are not those of one mapping");
  const auto touches = [&](range used) { return used.begin < begin + bytes && begin < used.end; };
  if (!halted_ && std::ranges::any_of(uses_, touches))
    fail("pages were unmapped before the work that uses them had ended");
  mapped_ends_.erase(found);
  fill_with_junk(at, bytes);
}

std::shared_ptr<void> page_table::use(const void* first, std::size_t bytes) {
  const auto* const begin = static_cast<const std::byte*>(first);
  if (bytes == 0 || current->reservation_of(begin) == nullptr) return nullptr;
  if (!current->maps_all({begin, begin + bytes})) fail("work uses memory that is not mapped");
  const auto listed = current->uses_.insert(current->uses_.end(), {begin, begin + bytes});
  return {current, [listed](page_table* table) { table->uses_.erase(listed); }};
}

const page_table::reservation* page_table::reservation_of(const std::byte* address) const noexcept {
  const auto after = reserved_.upper_bound(address);
  if (after == reserved_.begin()) return nullptr;
  const reservation& before = std::prev(after)->second;
  return address < before.end ? &before : nullptr;
}

bool page_table::maps_any(range of) const noexcept {
  const auto after = mapped_ends_.lower_bound(of.end);
  return after != mapped_ends_.begin() && std::prev(after)->second > of.begin;
}

bool page_table::maps_all(range of) const noexcept {
  for (const std::byte* next = of.begin; next < of.end;) {
    if (!maps_any({next, next + 1})) return false;
    next = std::prev(mapped_ends_.upper_bound(next))->second;
  }
  return true;
}

}  // namespace sim
