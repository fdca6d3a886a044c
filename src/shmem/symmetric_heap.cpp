#include "shmem/symmetric_heap.hpp"

#include <algorithm>
#include <utility>

namespace tasuki::detail {
namespace {

constexpr std::size_t alignment = 256;

/// An empty buffer takes room too, so that its offset names it.
std::size_t padded(std::size_t bytes) {
  return (std::max<std::size_t>(bytes, 1) + alignment - 1) / alignment * alignment;
}

}  // namespace

std::size_t symmetric_heap::used() const noexcept {
  std::size_t total = 0;
  for (const auto& [offset, block] : blocks_) total += padded(block.bytes());
  return total;
}

std::size_t symmetric_heap::find(std::size_t bytes, std::size_t from) const noexcept {
  if (bytes > capacity_) return none;
  for (const auto& [offset, block] : blocks_) {
    if (from + padded(bytes) <= offset) break;
    from = std::max(from, offset + padded(block.bytes()));
  }
  return from + bytes <= capacity_ ? from : none;
}

void symmetric_heap::add(std::size_t offset, buffer_ref block) { blocks_.emplace(offset, std::move(block)); }

std::optional<std::size_t> symmetric_heap::offset_of(const buffer_ref& part) const noexcept {
  for (const auto& [offset, block] : blocks_) {
    if (block.target() == part.target()) return offset + part.offset();
  }
  return std::nullopt;
}

void symmetric_heap::reclaim(const std::function<bool(const buffer_ref&)>& is_idle) {
  std::erase_if(blocks_,
                [&](const auto& each) { return each.second.is_last_handle() && is_idle(each.second); });
}

}  // namespace tasuki::detail
