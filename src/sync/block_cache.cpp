#include "sync/block_cache.hpp"

#include <array>

#include "sync/locks.hpp"

namespace tasuki::detail {

struct block_cache::depot {
  static depot& shared() noexcept {
    static constinit depot instance;  // with no destructor, so threads can use it during `exit`
    return instance;
  }

  mutex guard;
  std::array<link*, 8> full_caches{};
  atomic<std::size_t> count{0};
};

void block_cache::refill(std::size_t bytes) {
  depot& all = depot::shared();
  if (all.count.load() != 0) {
    const lock_guard lock(all.guard);
    if (all.count.load() != 0) {
      first_ = all.full_caches[--all.count];
      count_ = capacity;
      return;
    }
  }
  first_ = new (::operator new(bytes)) link{nullptr};
  count_ = 1;
}

void block_cache::hand_in() noexcept {
  {
    depot& all = depot::shared();
    const lock_guard lock(all.guard);
    if (all.count.load() != all.full_caches.size())
      all.full_caches[all.count++] = std::exchange(first_, nullptr);
  }
  clear();
}

void block_cache::clear() noexcept {
  while (first_ != nullptr) ::operator delete(std::exchange(first_, first_->next));
  count_ = 0;
}

}  // namespace tasuki::detail
