#include "sync/ready_queue.hpp"

#include "sync/polling.hpp"

namespace tasuki::detail {

void ready_queue::push(runnable& ready, priority level) {
  fifo& into = of(level);
  ++into.size;
  into.inbox.push(runnable_ptr(&ready).detach());
}

void ready_queue::erase(fifo& from, runnable& listed) noexcept {
  from.sorted.erase(from.sorted.iterator_to(listed));
  listed.sorted_in_ = nullptr;
}

runnable* ready_queue::take_oldest(fifo& from) noexcept {
  if (from.has_sorted.load()) [[unlikely]] {
    const lock_guard lock(from.guard);
    if (!from.sorted.empty()) {
      runnable& oldest = from.sorted.front();
      erase(from, oldest);
      return &oldest;
    }
    from.has_sorted = false;
  }
  return static_cast<runnable*>(from.inbox.pop());
}

runnable_ptr ready_queue::pop() noexcept {
  for (fifo* from : {&urgent_, &normal_}) {
    if (!try_decrement(from->size)) continue;
    runnable* popped = nullptr;
    // One is ours, though it may be on its way in, and another thread may take any given one.
    poll_until([&] { return (popped = take_oldest(*from)) != nullptr; });
    return {popped, false};
  }
  return nullptr;
}

bool ready_queue::remove(runnable& unwanted, priority level) noexcept {
  fifo& from = of(level);
  runnable_ptr queues_own;
  const lock_guard lock(from.guard);
  from.has_sorted = true;
  while (auto* const next = static_cast<runnable*>(from.inbox.pop())) {
    from.sorted.push_back(*next);
    next->sorted_in_ = &from;
  }
  if (unwanted.sorted_in_.load() != &from || !try_decrement(from.size)) return false;
  erase(from, unwanted);
  queues_own.reset(&unwanted, false);
  return true;
}

}  // namespace tasuki::detail
