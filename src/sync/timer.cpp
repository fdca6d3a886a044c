#include "sync/timer.hpp"

namespace tasuki::detail {

void timer::start(const std::string& thread_name) {
  thread_ = service_thread(thread_name, [this] { run(); });
}

void timer::stop() {
  stopped_ = true;
  changed_.notify_one();
  thread_.join();
  call_map dropped;
  const lock_guard lock(guard_);
  dropped.swap(calls_);
}

void timer::wake_by(time_point time) {
  if (time >= wake_at_.load()) return;
  wake_at_ = time;
  changed_.notify_one();
}

timer::key timer::call_at(time_point time, std::function<void()> call) {
  const lock_guard lock(guard_);
  wake_by(time);
  return calls_.emplace(key(time, ++last_number_), std::move(call)).first->first;
}

void timer::cancel(const key& unwanted) {
  call_map::node_type dropped;
  const lock_guard lock(guard_);
  dropped = calls_.extract(unwanted);
}

void timer::hurry() {
  const lock_guard lock(guard_);
  for (auto& [old, call] : std::exchange(calls_, {})) calls_.emplace(key({}, old.second), std::move(call));
  if (!calls_.empty()) wake_by({});
}

/// If none is due, it sets the time to wake.
timer::call_map::node_type timer::take_due() {
  const lock_guard lock(guard_);
  const time_point next = calls_.empty() ? never : calls_.begin()->first.first;
  if (next <= clock::now()) return calls_.extract(calls_.begin());
  wake_at_ = next;
  return {};
}

void timer::run() {
  while (!stopped_.load()) {
    {
      const process::activity busy;
      if (!busy) return;
      while (const auto due = take_due()) due.mapped()();
    }
    const time_point until = wake_at_.load();
    changed_.wait_until(until, [&] { return stopped_.load() || wake_at_.load() != until; });
  }
}

}  // namespace tasuki::detail
