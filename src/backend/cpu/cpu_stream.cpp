#include "backend/cpu/cpu_stream.hpp"

#include <mutex>
#include <tasuki/detail/buffer_ref.hpp>
#include <tasuki/stream.hpp>
#include <utility>

#include "base/failure.hpp"
#include "sync/parallel.hpp"
#include "sync/polling.hpp"

namespace tasuki::detail {
namespace {

template <class F>
void run_or_fault(cpu_fault& fault, const F& f) {
  if (fault.raised() || process::exiting()) return;
  try {
    f();
  } catch (...) {
    fault.raise("work on a CPU stream threw: " + current_exception_text());
  }
}

}  // namespace

void cpu_fault::raise(const std::string& reason) {
  const lock_guard lock(guard_);
  if (raised()) return;
  reason_ = reason;
  raised_ = true;
}

void cpu_fault::report() const {
  if (raised()) throw failure(errc::device_lost, reason_);
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
void cpu_fault::halt() noexcept {
  raise("the runtime gave the device up");
  const time_point end = clock::now() + std::chrono::milliseconds(200);
  poll_until([&] { return running.load() == 0 || clock::now() > end; });
}

void cpu_stream::enqueue(std::function<void()> operation) {
  if (capturing != nullptr) return capturing->push_back(std::move(operation));
  push({std::move(operation), false});
}

void cpu_stream::enqueue_wait(cpu_stream& other, std::uint64_t operations) {
  push({[&other, operations] { other.wait_for(operations); }, true});
}

void cpu_stream::enqueue_loop(std::size_t count, std::function<void(std::size_t, std::size_t)> part) {
  enqueue([this, count, part = std::move(part)] {
    auto piece = [&](std::size_t begin, std::size_t end) { run_or_fault(fault_, [&] { part(begin, end); }); };
    parallel::for_pieces(
        count,
        [](void* context, std::size_t begin, std::size_t end) {
          (*static_cast<decltype(piece)*>(context))(begin, end);
        },
        &piece);
  });
}

void cpu_stream::push(step next) {
  {
    const lock_guard lock(guard_);
    if (!thread_) thread_ = service_thread("tasuki-stream", [this] { serve(); });
    steps_.push_back(std::move(next));
    ++enqueued_;
  }
  work_.notify_one();
}

void cpu_stream::wait_for(std::uint64_t operations) {
  progress_.wait_until(never, [&] { return completed() >= operations; });
}

void cpu_stream::stop() noexcept {
  stopping_ = true;
  work_.notify_one();
  thread_.join();
}

void cpu_stream::serve() {
  const auto has_work = [this] { return completed() != enqueued(); };
  for (;;) {
    work_.wait_until(never, [&] { return has_work() || stopping_.load(); });
    if (!has_work()) return;
    std::unique_lock lock(guard_);
    {
      const step next = std::move(steps_.front());
      steps_.pop_front();
      lock.unlock();
      execute(next);
    }
    if (process::exiting()) return;  // the step may have been skipped, so it must not look complete
    ++completed_;
    progress_.notify_all();
  }
}

void cpu_stream::execute(const step& next) {
  if (next.only_waits) {
    next.operation();
    return;
  }
  const process::activity busy;
  ++fault_.running;
  run_or_fault(fault_, next.operation);
  --fault_.running;
}

void enqueue_loop(stream where, std::size_t count, std::function<void(std::size_t, std::size_t)> part) {
  if (count != 0) static_cast<cpu_stream*>(internals::of(where))->enqueue_loop(count, std::move(part));
}

}  // namespace tasuki::detail
