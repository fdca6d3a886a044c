#pragma once

#include <map>

#include "memory/storage.hpp"

namespace tasuki::detail {

/// Keeps the staging of a lease that was refused or timed out, so that the next attempt finds its copy done.
/// They go when a lease uses them, when their buffer does, or when anything needs the memory. Thread-safe.
class spare_staging {
 public:
  void keep(const storage& of, const staging_ptr& spare) {
    const lock_guard lock(guard_);
    spares_.emplace(key(&of, spare.get()), spare);
    empty_ = false;
  }

  void forget(const storage& of, const staging_area& used) { drop({&of, &used}, {&of, &used + 1}); }
  void forget(const storage& of) { drop({&of, nullptr}, {&of + 1, nullptr}); }

  void clear() {
    if (empty_.load()) return;
    map dropped;  // destroyed after the lock is gone, since freeing memory wakes its waiters
    const lock_guard lock(guard_);
    dropped.swap(spares_);
    empty_ = true;
  }

 private:
  using key = std::pair<const storage*, const staging_area*>;
  using map = std::map<key, staging_ptr>;

  void drop(key from, key to) {
    if (empty_.load()) return;
    map dropped;
    const lock_guard lock(guard_);
    for (auto at = spares_.lower_bound(from); at != spares_.end() && at->first < to;) {
      dropped.insert(spares_.extract(at++));
    }
    empty_ = spares_.empty();
  }

  mutex guard_;
  map spares_ TASUKI_GUARDED_BY(guard_);
  atomic<bool> empty_{true};
};

}  // namespace tasuki::detail
