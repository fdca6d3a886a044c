#include "base/handover.hpp"

#include <boost/lockfree/queue.hpp>
#include <new>

#include "base/unseen_sync.hpp"

namespace tasuki::detail {

// The queues take more nodes when they need them and then keep them, so a warm one does not allocate.
struct handover::queues {
  boost::lockfree::queue<void*> urgent{64};
  boost::lockfree::queue<void*> normal{1024};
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
