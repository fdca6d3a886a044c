#include "sync/lock_free_queue.hpp"

#include <boost/lockfree/queue.hpp>
#include <memory>
#include <new>

#include "base/unseen_sync.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): null without LeakSanitizer
extern "C" [[gnu::weak]] void __lsan_ignore_object(const void* object);

namespace tasuki::detail {
namespace {

/// Boost.Lockfree keeps a tag in each pointer's high bits, so LeakSanitizer would take the nodes of a queue
/// that lives at exit for lost, in users' programs too.
template <class T>
struct node_allocator : std::allocator<T> {
  node_allocator() = default;
  template <class Other>
  node_allocator(const node_allocator<Other>& /*other*/) noexcept {}

  T* allocate(std::size_t count) {
    T* const nodes = std::allocator<T>::allocate(count);
    if (__lsan_ignore_object != nullptr) __lsan_ignore_object(nodes);
    return nodes;
  }
};

using pointer_queue = boost::lockfree::queue<void*, boost::lockfree::allocator<node_allocator<void*>>>;

}  // namespace

struct lock_free_queue::nodes {
  pointer_queue queue;
};

lock_free_queue::lock_free_queue(std::size_t first_nodes) : nodes_(new nodes{pointer_queue(first_nodes)}) {}

lock_free_queue::~lock_free_queue() { delete nodes_; }

void lock_free_queue::push(void* item) {
  unseen_release(item);
  if (!nodes_->queue.push(item)) throw std::bad_alloc();
}

void* lock_free_queue::pop() noexcept {
  void* item = nullptr;
  if (!nodes_->queue.pop(item)) return nullptr;
  unseen_acquire(item);
  return item;
}

}  // namespace tasuki::detail
