#pragma once

#include <cstddef>
#include <new>
#include <utility>

#include "sync/system.hpp"

namespace tasuki::detail {

/// Keeps freed tasks' blocks for reuse. Jobs are retired hundreds at a time, which overflows the C library's
/// own cache of seven and sends each through its slow path. A full cache goes to a depot that all share, since
/// one thread may only make jobs and another only end them. Not thread-safe.
class block_cache {
 public:
  block_cache() = default;
  block_cache(const block_cache&) = delete;
  block_cache& operator=(const block_cache&) = delete;
  ~block_cache() { clear(); }

  /// Makes sure that the next `take` cannot fail.
  void prepare(std::size_t bytes) {
    if (first_ == nullptr) [[unlikely]]
      refill(bytes);
  }

  void* take(std::size_t bytes) {
    prepare(bytes);
    --count_;
    void* const taken = std::exchange(first_, first_->next);
    // The next was last touched hundreds of jobs ago. Fetching it now hides that behind this job's launch.
    if (first_ != nullptr) prefetch_to_write(first_, bytes);
    return taken;
  }

  void keep(void* block) noexcept {
    if constexpr (capacity == 0) return ::operator delete(block);
    if (count_ == capacity) hand_in();
    ++count_;
    first_ = new (block) link{first_};
  }

 private:
  struct link {
    link* next;
  };
  struct depot;

#ifdef __SANITIZE_ADDRESS__
  static constexpr std::size_t capacity = 0;  // reuse would hide a use after free
#else
  static constexpr std::size_t capacity = 256;
#endif

  void refill(std::size_t bytes);
  void hand_in() noexcept;
  void clear() noexcept;

  link* first_ = nullptr;
  std::size_t count_ = 0;
};

}  // namespace tasuki::detail
