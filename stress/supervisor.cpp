#include "supervisor.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>
#include <future>
#include <memory>
#include <tasuki/check.hpp>
#include <thread>

namespace stress {
namespace {

using namespace std::chrono_literals;

/// How long all threads together may go without a step before that counts as a hang.
constexpr auto patience = 30s;

#ifdef TASUKI_STRESS_SANITIZED
constexpr bool sanitized = true;
#else
constexpr bool sanitized = false;
#endif

/// Keeps the first finding. `record` may run in a signal handler, so it neither locks nor allocates.
class first_finding {
 public:
  void record(std::string_view text) noexcept {
    if (claimed_.exchange(true)) return;
    size_ = text.copy(text_.data(), text_.size());
  }

  [[nodiscard]] std::string_view text() const noexcept { return {text_.data(), size_}; }

 private:
  std::atomic<bool> claimed_{false};
  std::atomic<std::size_t> size_{0};
  std::array<char, 8192> text_{};
};

/// Follows the resident memory of the process through a run, in equal parts of which the first are a warm-up.
class memory_watch {
 public:
  explicit memory_watch(std::chrono::duration<double> length) : length_(length) {}

  void sample() {
    const double elapsed = (clock::now() - start_) / length_;
    std::int64_t mapped_pages = 0;
    std::int64_t resident_pages = 0;
    if (elapsed >= 1 || !(std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages)) return;

    const auto part = static_cast<std::size_t>(elapsed * parts);
    if (part < warm_up_parts) return;
    latest_ = resident_pages * sysconf(_SC_PAGESIZE);
    if (!warm_) warm_ = latest_;
    std::optional<std::int64_t>& floor = floors_[part - warm_up_parts];
    floor = std::min(floor.value_or(latest_), latest_);
  }

  [[nodiscard]] std::optional<std::int64_t> growth() const {
    return warm_ ? std::optional(latest_ - *warm_) : std::nullopt;
  }

  [[nodiscard]] bool long_enough() const { return length_ >= shortest_judged; }

  /// Pools and queues grow in a few steps, since each thread's unfinished work is bounded, and runtimes that
  /// come and go leave the lowest level where it was. Only a leak lifts that level in every part.
  [[nodiscard]] bool leaking() const {
    const auto levels_off = [](auto before, auto after) {
      return !before || !after || *after - *before < least_rise;
    };
    return std::ranges::adjacent_find(floors_, levels_off) == floors_.end();
  }

 private:
  static constexpr std::size_t parts = 8;
  static constexpr std::size_t warm_up_parts = 3;
  static constexpr std::int64_t least_rise = 4 << 20;
  static constexpr auto shortest_judged = 3s;

  clock::time_point start_ = clock::now();
  std::chrono::duration<double> length_;
  std::optional<std::int64_t> warm_;
  std::int64_t latest_ = 0;
  std::array<std::optional<std::int64_t>, parts - warm_up_parts> floors_{};
};

/// Runs `f` on a thread that can be left behind if it hangs.
template <class F>
auto start_detached(F f) {
  std::packaged_task<decltype(f())()> task(std::move(f));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  return result;
}

std::string describe_hang(const std::shared_ptr<trial>& t) {
  // Whatever is stuck may hold a lock that the dump needs.
  auto dump = start_detached([t] { return t->dump(); });
  return "hang: no thread took a step for " + std::to_string(patience.count()) + " s\n" +
         (dump.wait_for(5s) == std::future_status::ready ? dump.get() : "The dump hangs too.");
}

}  // namespace

outcome supervise(const scenario& which, const plan& asked, const std::function<void()>& tick) {
  const auto t = std::make_shared<trial>(asked);
  const auto finding = std::make_shared<first_finding>();
  tasuki::check::on_finding([t, finding](const tasuki::check::finding& found) {
    finding->record(found.text);
    t->stop();
  });

  outcome result;
  memory_watch memory(asked.time);
  const auto done = start_detached([t, run = which.run] { t->guard([&] { run(*t); }); });
  std::uint64_t steps = 0;
  // Ticks are counted, not timed, so that a process that was suspended does not look hung.
  constexpr auto interval = 20ms;
  for (auto stalled = 0ms; !result.hung && done.wait_for(interval) != std::future_status::ready;) {
    memory.sample();
    tick();
    stalled = std::exchange(steps, t->steps()) == t->steps() ? stalled + interval : 0ms;
    result.hung = stalled > patience;
  }

  result.jobs = t->jobs();
  result.leases = t->leases();
  result.growth = memory.growth();
  const auto add_failure = [&](std::string_view text) {
    if (!text.empty()) result.failure.append(result.failure.empty() ? "" : "\n").append(text);
  };
  if (asked.racy) {
    result.caught = finding->text();
    if (result.caught.empty()) add_failure("checking mode did not catch the race");
  } else {
    add_failure(finding->text());
  }
  add_failure(t->failure());
  if (result.hung) add_failure(describe_hang(t));
  // Sanitizers and checking mode hold freed memory back, and keep histories of their own.
  result.growth_judged = !sanitized && !asked.check && memory.long_enough();
  if (result.growth_judged && memory.leaking()) add_failure("resident memory kept growing after the warm-up");
  return result;
}

}  // namespace stress
