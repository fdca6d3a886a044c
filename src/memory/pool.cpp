#include "memory/pool.hpp"

#include <algorithm>
#include <iterator>

namespace tasuki::detail {
namespace {

constexpr std::size_t largest_small_block = std::size_t{512} << 10;
constexpr std::size_t small_slab = std::size_t{2} << 20;

}  // namespace

// Managed memory migrates by pages, so two buffers must not share one.
pool::pool(backend& device, memory_kind kind, std::size_t soft_limit) noexcept
    : device_(device),
      kind_(kind),
      granule_(kind == memory_kind::managed ? 4096 : 256),
      soft_limit_(soft_limit) {}

pool::~pool() {
  for (const slab& each : slabs_) device_.release(kind_, each.base, each.bytes);
}

pool::block pool::allocate(std::size_t bytes) {
  const block found = find_or_grow(bytes);
  if (found.data != nullptr) device_.note_reused(kind_, found.data, found.bytes);
  return found;
}

pool::block pool::find_or_grow(std::size_t bytes) {
  const tier own = bytes <= largest_small_block ? tier::small : tier::large;
  {
    const lock_guard lock(guard_);
    for (const tier from : {own, tier::reserve}) {
      if (const block found = take(from, bytes); found.data != nullptr) return found;
    }
  }
  const std::size_t usual = own == tier::small ? small_slab : bytes;
  if (const std::size_t after = pooled() + usual; after > soft_limit_) trim(after - soft_limit_);
  const std::size_t left = (soft_limit_ - std::min(soft_limit_, pooled())) / granule_ * granule_;
  return grow(own, std::clamp(left, bytes, usual), bytes);
}

bool pool::reserve(std::size_t bytes) {
  return bytes == 0 || grow(tier::reserve, rounded(bytes), 0).data != nullptr;
}

pool::block pool::take(tier from, std::size_t bytes) {
  const auto fit = sizes(from).lower_bound({bytes, nullptr});
  if (fit == sizes(from).end()) return {};
  return split(unlist(by_address_.find(fit->second)), bytes);
}

pool::block pool::grow(tier serves, std::size_t slab_bytes, std::size_t bytes) {
  auto* const base = static_cast<std::byte*>(device_.allocate(kind_, slab_bytes));
  if (base == nullptr) return {};
  pooled_ += slab_bytes;
  const lock_guard lock(guard_);
  return split({base, slab_bytes, &slabs_.emplace_back(slab{base, slab_bytes, serves})}, bytes);
}

pool::block pool::split(block whole, std::size_t bytes) {
  if (whole.bytes > bytes) list({whole.data + bytes, whole.bytes - bytes, whole.home});
  return {whole.data, bytes, whole.home};
}

void pool::free(const block& freed) {
  device_.note_freed(kind_, freed.data, freed.bytes);
  const lock_guard lock(guard_);
  block merged = freed;
  const auto after = by_address_.find(freed.data + freed.bytes);
  if (after != by_address_.end() && after->second.home == freed.home) merged.bytes += unlist(after).bytes;
  if (auto before = by_address_.lower_bound(freed.data); before != by_address_.begin()) {
    const block& neighbour = (--before)->second;
    if (neighbour.home == freed.home && neighbour.data + neighbour.bytes == freed.data) {
      merged.data = neighbour.data;
      merged.bytes += unlist(before).bytes;
    }
  }
  list(merged);
}

std::size_t pool::trim(std::size_t wanted) {
  std::list<slab> idle;
  std::size_t bytes = 0;
  {
    const lock_guard lock(guard_);
    for (auto next = slabs_.begin(); next != slabs_.end() && bytes < wanted;) {
      const auto each = next++;
      const auto first = by_address_.find(each->base);
      if (first == by_address_.end() || first->second.bytes != each->bytes) continue;
      bytes += unlist(first).bytes;
      idle.splice(idle.end(), slabs_, each);
    }
  }
  for (const slab& each : idle) device_.release(kind_, each.base, each.bytes);
  pooled_ -= bytes;
  return bytes;
}

void pool::list(const block& idle) {
  by_address_.emplace(idle.data, idle);
  sizes(idle.home->serves).emplace(idle.bytes, idle.data);
}

pool::block pool::unlist(address_index::iterator idle) {
  const block found = idle->second;
  sizes(found.home->serves).erase({found.bytes, found.data});
  by_address_.erase(idle);
  return found;
}

}  // namespace tasuki::detail
