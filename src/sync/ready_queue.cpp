#include "sync/ready_queue.hpp"

#include "sync/polling.hpp"

namespace tasuki::detail {

void ready_queue::push(runnable& ready, priority level) {
  fifo& into = of(level);
  ++into.size;
  intrusive_ptr_add_ref(&ready);
  if (ready.group() == no_group) [[likely]]
    return into.inbox.push(&ready);
  const lock_guard lock(into.guard);
  sort_inbox(into);
  sort(into, ready);
}

void ready_queue::sort(fifo& into, runnable& ready) {
  into.sorted.push(ready);
  ready.sorted_in_ = &into;
}

void ready_queue::sort_inbox(fifo& of) {
  if (!of.has_sorted.load()) of.has_sorted = true;
  while (auto* const next = static_cast<runnable*>(of.inbox.pop())) sort(of, *next);
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
runnable* ready_queue::take_oldest(fifo& from) noexcept {
  if (from.has_sorted.load()) [[unlikely]] {
    const lock_guard lock(from.guard);
    if (from.sorted.has_groups()) sort_inbox(from);
    if (!from.sorted.empty()) {
      runnable& oldest = from.sorted.pop_front();
      oldest.sorted_in_ = nullptr;
      return &oldest;
    }
    from.has_sorted = false;
  }
  return static_cast<runnable*>(from.inbox.pop());
}

bool ready_queue::is_normals_turn() noexcept {
  if (has_urgent()) return normal_.size.load() != 0 && ++contested_ % turns_per_normal_one == 0;
  if (contested_.load() != 0) contested_ = 0;
  return false;
}

runnable_ptr ready_queue::pop() noexcept {
  const bool swapped = is_normals_turn();
  for (fifo* from : {swapped ? &normal_ : &urgent_, swapped ? &urgent_ : &normal_}) {
    if (!try_decrement(from->size)) continue;
    runnable* popped = nullptr;
    // One is ours, though it may be on its way in, and another thread may take any given one.
    poll_until([&] { return (popped = take_oldest(*from)) != nullptr; });
    return {popped, false};
  }
  return nullptr;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
bool ready_queue::remove(runnable& unwanted, priority level) noexcept {
  fifo& from = of(level);
  runnable_ptr queues_own;
  const lock_guard lock(from.guard);
  sort_inbox(from);
  if (unwanted.sorted_in_.load() != &from || !try_decrement(from.size)) return false;
  from.sorted.erase(unwanted);
  unwanted.sorted_in_ = nullptr;
  queues_own.reset(&unwanted, false);
  return true;
}

}  // namespace tasuki::detail
