#include "base/handover.hpp"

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

// The queues take more nodes when they need them and then keep them, so a warm one does not allocate.
struct handover::queues {
  pointer_queue urgent{64};
  pointer_queue normal{1024};
};

handover::handover() : queues_(new queues) {}
handover::~handover() { delete queues_; }

void handover::push(void* item, priority level) {
  unseen_release(item);
  if (!(level == priority::urgent ? queues_->urgent : queues_->normal).push(item)) throw std::bad_alloc();
}

void* handover::pop() noexcept {
  void* item = nullptr;
  if (!queues_->urgent.pop(item) && !queues_->normal.pop(item)) return nullptr;
  unseen_acquire(item);
  return item;
}

}  // namespace tasuki::detail
