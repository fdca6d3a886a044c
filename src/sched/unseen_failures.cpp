#include "sched/unseen_failures.hpp"

#include <algorithm>
#include <cstdio>
#include <set>
#include <utility>

#include "base/scope_exit.hpp"
#include "base/text.hpp"

namespace tasuki::detail {
namespace {

constexpr std::chrono::seconds time_per_line(1);
constexpr int lines_at_once = 10;

/// Users' text in a failure is escaped already, but for its new lines.
void print(const failure& cause) {
  std::string line =
      concat("tasuki: unseen failure: ", make_error_code(cause.code).message(), ": ", cause.text);
  std::ranges::replace(line, '\n', ' ');
  std::fprintf(stderr, "%s\n", line.c_str());
}

/// The reports of all runtimes that are on their way to a worker, which `exit` would abandon.
struct on_their_way {
  mutex guard;
  std::multiset<failure_ptr> causes;

  /// False if the process is exiting, and so has perhaps printed them already.
  bool add(const failure_ptr& cause) {
    const lock_guard lock(guard);
    if (process::exiting()) return false;
    causes.insert(cause);
    return true;
  }
  bool take(const failure_ptr& cause) {
    const lock_guard lock(guard);
    return !causes.extract(cause).empty();
  }
};

}  // namespace

void unseen_failures::print_undelivered() noexcept {
  auto& [guard, causes] = immortal<on_their_way>();
  const lock_guard lock(guard);
  for (int line = 0; line != lines_at_once && !causes.empty(); ++line)
    print(*causes.extract(causes.begin()).value());
  if (!causes.empty())
    std::fprintf(stderr, "tasuki: %zu more unseen failures were not printed\n", causes.size());
  causes.clear();
}

void unseen_failures::set_handler(handler replacement) {
  // The old one is destroyed after the lock is gone.
  auto other = replacement ? std::make_shared<const handler>(std::move(replacement)) : nullptr;
  const lock_guard lock(guard_);
  handler_.swap(other);
}

std::shared_ptr<const unseen_failures::handler> unseen_failures::current_handler() {
  const lock_guard lock(guard_);
  return handler_;
}

bool unseen_failures::may_print() noexcept {
  const time_point now = clock::now();
  const lock_guard lock(guard_);
  const time_point after = std::max(paid_until_, now) + time_per_line;
  const bool allowed = after <= now + (lines_at_once * time_per_line);
  if (allowed) paid_until_ = after;
  if (!allowed) ++left_out_;
  return allowed;
}

void unseen_failures::print_left_out() noexcept {
  unsigned long long count = 0;
  {
    const lock_guard lock(guard_);
    count = std::exchange(left_out_, 0);
  }
  if (count != 0) std::fprintf(stderr, "tasuki: %llu more unseen failures were not printed\n", count);
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
void unseen_failures::report(const failure_ptr& cause) noexcept {
  const no_cancellation uncancellable;
  if (process::exiting() || !gate_.extend()) {
    if (may_print()) print(*cause);
    return;
  }
  const scope_exit leave([&] { gate_.leave(); });
  std::shared_ptr<const handler> call = current_handler();
  if (!call && !may_print()) return;
  if (!immortal<on_their_way>().add(cause)) return print(*cause);
  workers_.post_callback(keep_runtime_(), priority::normal, [this, cause, call = std::move(call)] {
    if (!immortal<on_their_way>().take(cause)) return;
    try {
      if (call) return (*call)(cause->to_error());
    } catch (...) {  // it has not been told, then, and telling it of its own exception might never end
      workers_.errors.add();
      if (!may_print()) return;
    }
    print_left_out();
    print(*cause);
  });
}

}  // namespace tasuki::detail
