#include "trial.hpp"

#include <algorithm>
#include <exception>
#include <future>
#include <thread>
#include <vector>

namespace stress {

using namespace std::chrono_literals;

trial::trial(const plan& asked)
    : plan_(asked), deadline_(clock::now() + std::chrono::duration_cast<clock::duration>(asked.time)) {}

bool trial::going() const { return stops_.total() == 0 && clock::now() < deadline_; }

void trial::on_runtime(tasuki::options settings, const std::function<void(rig&)>& use) {
  settings.backend = plan_.backend;
  settings.check = settings.check || plan_.check;
  if (plan_.check) settings.jitter_seed = plan_.seed;
  rig rt(settings);

  watch(&rt);
  guard([&] {
    preload_kernels(rt);
    use(rt);
    expect_idle(rt);
  });
  guard([&] { rt.shutdown(); });
  watch(nullptr);

  const tasuki::statistics done = rt.stats();
  expect_equal(done.callback_errors, 0, "the number of callbacks that threw");
  jobs_.add(done.jobs_succeeded + done.jobs_failed + done.jobs_cancelled + done.jobs_timed_out);
  leases_.add(done.leases);
}

void trial::watch(const tasuki::runtime* rt) {
  const std::scoped_lock lock(runtime_mutex_);
  runtime_ = rt;
}

void trial::expect_idle(const tasuki::runtime& rt) {
  // The last releases happen on the runtime's threads, a moment after the last wait has returned.
  const auto limit = clock::now() + 10s;
  for (;; std::this_thread::sleep_for(1ms)) {
    const tasuki::statistics left = rt.stats();
    const std::size_t bytes = left.device.used + left.pinned.used;
    if (left.buffers + bytes + left.jobs_queued + left.jobs_in_flight == 0) return;
    if (clock::now() < limit) continue;
    fail("leaked " + std::to_string(left.buffers) + " buffers, " + std::to_string(bytes) + " bytes, " +
         std::to_string(left.jobs_queued) + " queued jobs and " + std::to_string(left.jobs_in_flight) +
         " jobs in flight\n" + rt.dump());
    return;
  }
}

void trial::on_threads(const std::function<void(worker&)>& work) {
  crews_.add();
  std::vector<std::jthread> crew;
  // Declared after the threads, so that its destruction frees them if one of them cannot be started.
  std::promise<void> start;
  const std::shared_future<void> started = start.get_future();
  crew.reserve(threads());
  for (std::size_t i = 0; i != threads(); ++i) {
    crew.emplace_back([this, &work, started, i] {
      worker me(*this, i, crews_.total());
      started.wait();
      guard([&] { work(me); });
      // Jobs may refer to the scenario's variables, so every one must end, also after one has failed.
      for (bool drained = false; !drained;) {
        guard([&] {
          me.drain();
          drained = true;
        });
      }
    });
  }
  start.set_value();
}

void trial::guard(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& thrown) {
    fail(thrown.what());
  }
}

void trial::fail(std::string_view why) {
  const std::scoped_lock lock(failure_mutex_);
  if (failure_.empty()) failure_ = why;
  stop();
}

void trial::expect(bool holds, std::string_view otherwise) {
  if (!holds && !racy()) fail(otherwise);
}

void trial::expect_equal(std::uint64_t found, std::uint64_t wanted, std::string_view what) {
  if (found == wanted) return;
  expect(false, std::string(what) + " is " + std::to_string(found) + ", not " + std::to_string(wanted));
}

void trial::expect_equal(std::span<const word> found, std::span<const word> wanted, std::string_view what) {
  const auto [here, there] = std::ranges::mismatch(found, wanted);
  if (here != found.end() && there != wanted.end()) {
    expect_equal(*here, *there, "element " + std::to_string(here - found.begin()) + " of " + std::string(what));
  }
  expect(found.size() == wanted.size(), "a lease or span has the wrong size");
}

std::string trial::failure() const {
  const std::scoped_lock lock(failure_mutex_);
  return failure_;
}

std::string trial::dump() const {
  const std::scoped_lock lock(runtime_mutex_);
  return runtime_ != nullptr ? runtime_->dump() : "A runtime is being made or destroyed.";
}

worker::worker(trial& parent, std::size_t index, std::uint64_t crew)
    : trial_(&parent), index_(index), random_(parent.plan_.seed ^ (crew << 48) ^ (index << 32)) {}

bool worker::going() {
  trial_->steps_.add();
  return !std::exchange(started_, true) || trial_->going();
}

update worker::sometimes_late(update change) {
  if (one_in(32)) change.delay_us = static_cast<unsigned>(10 + below(90));
  return change;
}

void worker::track(tasuki::job started) {
  if (!started) return;
  unfinished_.push_back(std::move(started));
  wait_until_left(std::clamp<std::size_t>(2048 / trial_->threads(), 8, 128));
}

void worker::wait_until_left(std::size_t count) {
  while (unfinished_.size() > count) {
    const tasuki::job oldest = std::move(unfinished_.front());
    unfinished_.pop_front();
    oldest.wait();
  }
}

}  // namespace stress
