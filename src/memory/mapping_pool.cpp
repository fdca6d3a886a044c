#include "memory/mapping_pool.hpp"

#include <algorithm>
#include <iterator>

#include "base/scope_exit.hpp"

namespace tasuki::detail {

mapping_pool::~mapping_pool() {
  while (!idle_.empty()) unmap(idle_.extract(idle_.begin()));
}

// A block's `home` is the end of its mapping.
pool_block mapping_pool::allocate(std::size_t bytes) {
  idle_index::node_type outgrown;
  {
    const lock_guard lock(guard_);
    const auto fit = idle_.lower_bound(bytes);
    if (fit != idle_.end() && fit->first - bytes <= bytes / 4) {
      const auto taken = idle_.extract(fit);
      stranded_ += taken.key() - bytes;
      return {taken.mapped().base, bytes, taken.mapped().base + taken.key()};
    }
    // Or requests that each grow a little would each leave one behind.
    if (fit != idle_.begin()) outgrown = idle_.extract(std::prev(fit));
  }
  unmap(outgrown);

  account_.take(bytes);
  scope_exit refund([&] { account_.refund(bytes); });
  auto* const base = static_cast<std::byte*>(device_.reserve(memory_kind::pinned, bytes));
  if (base == nullptr) return {};
  scope_exit unreserve([&] { device_.unreserve(memory_kind::pinned, base, bytes); });
  if (!device_.map(memory_kind::pinned, base, bytes)) return {};
  unreserve.dismiss();
  refund.dismiss();
  return {base, bytes, base + bytes};
}

void mapping_pool::free(const pool_block& freed) {
  const auto mapped = static_cast<std::size_t>(static_cast<std::byte*>(freed.home) - freed.data);
  const lock_guard lock(guard_);
  stranded_ -= mapped - freed.bytes;
  idle_.emplace(mapped, idle_mapping{freed.data, round_});
}

std::size_t mapping_pool::unmap(const idle_index::node_type& unwanted) noexcept {
  if (!unwanted) return 0;
  device_.unmap(memory_kind::pinned, unwanted.mapped().base, unwanted.key());
  device_.unreserve(memory_kind::pinned, unwanted.mapped().base, unwanted.key());
  account_.refund(unwanted.key());
  return unwanted.key();
}

std::size_t mapping_pool::give_back_one(spare which) {
  idle_index::node_type unwanted;
  {
    const lock_guard lock(guard_);
    const auto found = std::ranges::find_if(idle_, [which, now = round_](const auto& each) {
      return which == spare::any || now - each.second.since >= rounds_until_stale;
    });
    if (found != idle_.end()) unwanted = idle_.extract(found);
  }
  return unmap(unwanted);
}

bool mapping_pool::age() {
  const lock_guard lock(guard_);
  ++round_;
  return !idle_.empty();
}

}  // namespace tasuki::detail
