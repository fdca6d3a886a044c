#include "memory/slab_pool.hpp"

#include <algorithm>

#include "base/scope_exit.hpp"

namespace tasuki::detail {
namespace {

constexpr std::size_t largest_small_block = std::size_t{512} << 10;
constexpr std::size_t small_slab = std::size_t{2} << 20;

}  // namespace

slab_pool::~slab_pool() {
  for (const slab& each : slabs_) device_.release(kind_, each.base, each.bytes);
}

pool_block slab_pool::allocate(std::size_t bytes) {
  const tier own = bytes <= largest_small_block ? tier::small : tier::large;
  {
    const lock_guard lock(guard_);
    for (const tier from : {own, tier::reserve}) {
      const pool_block found = idle(from).take(bytes);
      if (found.data == nullptr) continue;
      ++static_cast<slab*>(found.home)->blocks;
      return found;
    }
  }
  if (own == tier::small)
    return grow(own, std::clamp(account_.left() / bytes * bytes, bytes, small_slab), bytes);
  // Or requests that each grow a little would each leave a slab behind.
  if (is_quiet_()) give_back_if([](const slab& each) { return each.serves == tier::large; });
  return grow(own, bytes, bytes);
}

bool slab_pool::reserve(std::size_t bytes) {
  const pool_block all = grow(tier::reserve, bytes, bytes);
  if (all.data != nullptr) free(all);
  return all.data != nullptr;
}

pool_block slab_pool::grow(tier serves, std::size_t slab_bytes, std::size_t bytes) {
  account_.take(slab_bytes);
  scope_exit refund([&] { account_.refund(slab_bytes); });
  auto* const base = static_cast<std::byte*>(device_.allocate(kind_, slab_bytes));
  if (base == nullptr) return {};
  refund.dismiss();
  const lock_guard lock(guard_);
  slab* const made = &slabs_.emplace_back(slab{base, slab_bytes, serves, 1});
  idle(serves).add({base + bytes, slab_bytes - bytes, made});
  return {base, bytes, made};
}

void slab_pool::free(const pool_block& freed) {
  const lock_guard lock(guard_);
  slab& home = *static_cast<slab*>(freed.home);
  --home.blocks;
  home.idle_since = round_.load();
  idle(home.serves).add(freed);
}

std::size_t slab_pool::give_back_one(spare which) {
  if (which == spare::stale && !is_quiet_()) return 0;
  const std::size_t bytes = give_back_if([&](const slab& each) {
    return each.serves != tier::reserve &&
           (which == spare::any || round_.load() - each.idle_since >= rounds_until_stale);
  });
  return bytes != 0 || which == spare::stale ? bytes : give_back_if([](const slab&) { return true; });
}

std::size_t slab_pool::give_back_if(const std::function<bool(const slab&)>& is_unwanted) {
  slab gone{};
  {
    const lock_guard lock(guard_);
    const auto found =
        std::ranges::find_if(slabs_, [&](const slab& each) { return each.blocks == 0 && is_unwanted(each); });
    if (found == slabs_.end()) return 0;
    gone = *found;
    idle(gone.serves).remove(gone.base);
    slabs_.erase(found);
  }
  device_.release(kind_, gone.base, gone.bytes);
  account_.refund(gone.bytes);
  return gone.bytes;
}

bool slab_pool::age() {
  ++round_;
  const lock_guard lock(guard_);
  return std::ranges::any_of(slabs_,
                             [](const slab& each) { return each.blocks == 0 && each.serves != tier::reserve; });
}

}  // namespace tasuki::detail
