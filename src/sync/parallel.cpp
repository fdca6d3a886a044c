#include "sync/parallel.hpp"

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>
#include <utility>

#include "base/unseen_sync.hpp"
#include "sync/container.hpp"

namespace tasuki::detail::parallel {
namespace {

std::size_t allowed_workers() {
  // oneTBB may count the host's cores, where a container has only a share of their time.
  return std::min<std::size_t>(tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism),
                               container_limits::own().cores) -
         1;
}

struct pool {
  // Asking for more workers than are allowed makes oneTBB print a warning. With none allowed it still lends
  // one to an arena that has enqueued work.
  std::size_t size = allowed_workers();
  tbb::task_arena arena{static_cast<int>(std::max<std::size_t>(size, 1)), size == 0 ? 1U : 0U};
};

pool& the_pool() {
  static pool* const instance = new pool;  // never destroyed: callbacks may outlive every runtime
  return *instance;
}

// When its last arena goes, oneTBB has a worker take the scheduler down, perhaps while the process exits. The
// pool's arena would prevent that too, but making it fixes the number of workers.
void keep_scheduler() {
  static auto* const never_destroyed = new tbb::task_arena(1, 1);
  never_destroyed->initialize();
}

// A worker that runs out of pieces yields a hundred times before it leaves an arena, unless one of a higher
// priority calls it away. On a busy machine that would keep a callback waiting for a hundred time slices.
std::unique_ptr<tbb::task_arena> make_loop_arena() {
  const unseen_step may_reuse_an_arena;  // as in `enqueue`
  keep_scheduler();
  const int concurrency = tbb::task_arena::automatic;  // oneTBB has no definition for a reference to bind to
  auto made = std::make_unique<tbb::task_arena>(concurrency, 1, tbb::task_arena::priority::low);
  made->initialize();
  return made;
}

thread_local bool has_helped = false;
std::optional<int> exit_status;

// The loader runs this after the program's exit handlers and static destructors, and before oneTBB's.
[[gnu::destructor]] void finish_exit_from_tbb() {
  if (!exit_status) return;
  static_cast<void>(std::fflush(nullptr));
  std::_Exit(*exit_status);
}

}  // namespace

bool helps_with_loops() { return has_helped; }

void prepare_exit_from_tbb() {
  ::on_exit([](int status, void*) { exit_status = status; }, nullptr);
}

void start() { static_cast<void>(tbb::this_task_arena::max_concurrency()); }

void enqueue(void (*run)()) {
  // A thread's first call makes it an arena, perhaps in the memory of one whose thread has ended.
  // ThreadSanitizer sees both being zeroed, but not oneTBB's allocator handing that memory on.
  const unseen_step may_reuse_an_arena;
  // Isolation keeps a callback that uses oneTBB itself from picking up another callback while it waits.
  the_pool().arena.enqueue([run] { tbb::this_task_arena::isolate([run] { run(); }); });
}

std::size_t workers() { return std::max<std::size_t>(std::min(the_pool().size, allowed_workers()), 1); }

void for_pieces(std::size_t count, void (*part)(void*, std::size_t, std::size_t), void* context) {
  if (count <= 1) {
    part(context, 0, count);
    return;
  }
  // `exit` in a piece destroys the thread's variables but unwinds nothing, so the stack holds the arena in use.
  static thread_local std::unique_ptr<tbb::task_arena> idle_arena;
  std::unique_ptr<tbb::task_arena> arena = std::move(idle_arena);
  if (!arena) arena = make_loop_arena();
  char started = 0;
  char ended = 0;
  const auto run_piece = [&](const tbb::blocked_range<std::size_t>& piece) {
    unseen_acquire(&started);
    has_helped = true;
    part(context, piece.begin(), piece.end());
    unseen_release(&ended);
  };
  unseen_release(&started);
  arena->execute([&] { tbb::parallel_for(tbb::blocked_range<std::size_t>(0, count), run_piece); });
  unseen_acquire(&ended);
  idle_arena = std::move(arena);
}

}  // namespace tasuki::detail::parallel
