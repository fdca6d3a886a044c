#pragma once

#include <array>
#include <boost/intrusive/list.hpp>
#include <cstddef>
#include <vector>

#include "sync/counted.hpp"
#include "sync/locks.hpp"

namespace tasuki::detail {

struct registered
    : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
  std::size_t shard = 0;
};

/// Lists living objects for the rare callers that need them all, without owning them. It is cut into shards so
/// that threads adding and removing their own objects do not meet at one lock.
template <class T>
class registry {
 public:
  void add(T& object, std::size_t spread) noexcept {
    object.shard = spread % shards_.size();
    auto& [guard, list] = shards_[object.shard];
    const lock_guard lock(guard);
    list.push_back(object);
  }

  void remove(T& object) noexcept {
    auto& [guard, list] = shards_[object.shard];
    const lock_guard lock(guard);
    list.erase(list.iterator_to(object));
  }

  /// Calls `visit(T&)` under a shard's lock, possibly for an object whose destructor is waiting to remove it.
  template <class Visit>
  void for_each(Visit visit) {
    for (auto& [guard, list] : shards_) {
      const lock_guard lock(guard);
      for (registered& each : list) visit(static_cast<T&>(each));
    }
  }

  /// `wanted` is called as `visit` is.
  template <class Wanted>
  [[nodiscard]] std::vector<boost::intrusive_ptr<T>> those(Wanted wanted) {
    std::vector<boost::intrusive_ptr<T>> found;
    for_each([&](T& object) {
      if (wanted(object) && object.try_retain()) found.emplace_back(&object, false);
    });
    return found;
  }

  [[nodiscard]] std::vector<boost::intrusive_ptr<T>> all() {
    return those([](const T&) { return true; });
  }

  [[nodiscard]] std::size_t size() {
    std::size_t total = 0;
    for (auto& [guard, list] : shards_) {
      const lock_guard lock(guard);
      total += list.size();
    }
    return total;
  }

 private:
  struct alignas(cache_line) part {
    mutex guard;
    boost::intrusive::list<registered> list;
  };

  std::array<part, 64> shards_;
};

}  // namespace tasuki::detail
