#pragma once

#include <cstddef>
#include <new>
#include <utility>

namespace tasuki::detail {

/// Keeps freed blocks of one size for reuse. Jobs are retired hundreds at a time, which overflows the C
/// library's own cache of seven and sends each through its slow path. Not thread-safe.
class block_cache {
 public:
  block_cache() = default;
  block_cache(const block_cache&) = delete;
  block_cache& operator=(const block_cache&) = delete;
  ~block_cache() {
    while (first_ != nullptr) ::operator delete(take(0));
  }

  void* take(std::size_t bytes) {
    if (first_ == nullptr) return ::operator new(bytes);
    --count_;
    void* const taken = std::exchange(first_, first_->next);
    // The next was last touched hundreds of jobs ago. Fetching it now hides that behind this job's launch.
    for (std::size_t at = 0; first_ != nullptr && at < bytes; at += 64) {
      __builtin_prefetch(reinterpret_cast<char*>(first_) + at, 1);
    }
    return taken;
  }

  void keep(void* block) noexcept {
    if (count_ == capacity) return ::operator delete(block);
    ++count_;
    first_ = new (block) link{first_};
  }

 private:
  struct link {
    link* next;
  };

#ifdef __SANITIZE_ADDRESS__
  static constexpr std::size_t capacity = 0;  // reuse would hide a use after free
#else
  static constexpr std::size_t capacity = 256;
#endif

  link* first_ = nullptr;
  std::size_t count_ = 0;
};

}  // namespace tasuki::detail
