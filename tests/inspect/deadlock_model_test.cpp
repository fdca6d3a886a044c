// On random programs of leases and jobs, the refusals are exactly the real deadlocks. A conductor gives one
// step at a time to scripted threads, and after each one the library must come to rest where a naive model
// does.

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <random>

#include "support/support.hpp"

namespace tasuki::testing::deadlock_model_test {
namespace {

enum class verb : std::uint8_t { lease, launch, wait, submit, on_host };
enum class phase : std::uint8_t { waiting, held, over, cancelled };

struct call {
  verb what;
  std::size_t thread;
  unsigned read = 0;  // a bit for each buffer, or for each element of the arena
  unsigned written = 0;
  std::optional<std::size_t> after{};
  phase now = phase::waiting;

  [[nodiscard]] bool open() const { return now <= phase::held; }
  [[nodiscard]] bool queued() const { return what >= verb::submit; }
  [[nodiscard]] bool blocks_thread() const { return now == phase::waiting && !queued(); }
};

/// All the calls so far, in their order. It knows nothing of graphs: it finds a deadlock by playing on.
struct model {
  std::vector<call> calls;

  void settle() {
    for (auto each = calls.begin(); each != calls.end(); ++each) {
      const auto conflicts = [&](const call& earlier) {
        return earlier.open() &&
               ((earlier.written & (each->read | each->written)) | (earlier.read & each->written)) != 0;
      };
      if (each->now != phase::waiting || std::any_of(calls.begin(), each, conflicts)) continue;
      if (each->after && calls[*each->after].open()) continue;
      each->now = each->what == verb::lease ? phase::held : phase::over;
    }
  }

  void end(std::size_t index, phase how = phase::over) {
    calls[index].now = how;
    settle();
  }

  [[nodiscard]] bool blocked(std::size_t thread) const {
    return std::ranges::any_of(calls, [&](const call& c) { return c.thread == thread && c.blocks_thread(); });
  }

  /// The calls that still block their thread after every thread that can has let go of everything.
  [[nodiscard]] std::vector<std::size_t> deadlocked() const {
    model future = *this;
    const auto can_end = [&](const call& c) { return c.now == phase::held && !future.blocked(c.thread); };
    for (auto next = future.calls.begin(); next != future.calls.end();) {
      if (!can_end(*next++)) continue;
      std::prev(next)->now = phase::over;
      future.settle();
      next = future.calls.begin();
    }
    return future.all(&call::blocks_thread);
  }

  [[nodiscard]] std::vector<std::size_t> all(const std::function<bool(const call&)>& wanted) const {
    std::vector<std::size_t> found;
    for (std::size_t i = 0; i != calls.size(); ++i) {
      if (wanted(calls[i])) found.push_back(i);
    }
    return found;
  }

  /// Withdraws `refused`, if in some order each was deadlocked in its turn and none is left. Nearly always that
  /// is just the newest call, but a thread that is slow to fall asleep can be the one to close the cycle.
  bool accept(std::vector<std::size_t> refused) {
    do {  // NOLINT(cppcoreguidelines-avoid-do-while): the idiom of next_permutation
      model after = *this;
      const auto refuse = [&](std::size_t index) {
        const bool rightly = std::ranges::count(after.deadlocked(), index) != 0;
        after.end(index);
        return rightly;
      };
      if (std::ranges::all_of(refused, refuse) && after.deadlocked().empty()) {
        *this = std::move(after);
        return true;
      }
    } while (std::ranges::next_permutation(refused).found);
    return false;
  }
};

class scripted_thread {
 public:
  void start(std::function<void()> step) {
    const std::lock_guard lock(guard_);
    step_ = std::move(step);
    outcome_.reset();
    changed_.notify_one();
  }

  /// Of the last step, once it has returned.
  std::optional<errc> outcome() {
    const std::lock_guard lock(guard_);
    return outcome_;
  }

 private:
  void serve(const std::stop_token& stop) {
    std::unique_lock lock(guard_);
    while (changed_.wait(lock, stop, [this] { return !outcome_; })) {
      lock.unlock();
      const errc code = code_of(step_);
      lock.lock();
      outcome_ = code;
    }
  }

  std::mutex guard_;
  std::condition_variable_any changed_;
  std::function<void()> step_;
  std::optional<errc> outcome_ = errc{};
  std::jthread thread_{[this](const std::stop_token& stop) { serve(stop); }};
};

struct tally {
  int granted = 0;
  int blocked = 0;
  int refused = 0;
  int refused_for_others = 0;  // it would have been no deadlock, had no other thread been blocked
};

class conductor {
 public:
  static constexpr std::size_t steps = 80;

  conductor(unsigned seed, bool on_slices, tally& seen)
      : random_(seed), seen_(seen), parts_((on_slices ? 5 : 3) + (seed % 5)), threads_(2 + (seed % 4)) {
    if (on_slices) arena_ = rt_.make_buffer<word>(parts_);
    while (!on_slices && buffers_.size() != parts_) buffers_.push_back(rt_.make_buffer<word>(8));
  }
  conductor(const conductor&) = delete;
  conductor& operator=(const conductor&) = delete;
  ~conductor() { rt_.shutdown_for(0s); }  // frees the threads that are still blocked

  ::testing::AssertionResult step() {
    std::size_t thread = below(threads_.size());
    while (model_.blocked(thread)) thread = (thread + 1) % threads_.size();
    const auto held = model_.all([&](const call& c) { return c.now == phase::held && c.thread == thread; });
    const auto pending = model_.all([](const call& c) { return c.queued() && c.open(); });
    if (below(4) < held.size()) {
      release(thread, held[below(held.size())]);
    } else if (!pending.empty() && below(16) == 0) {
      cancel(pending[below(pending.size())]);
    } else {
      make_call(thread, pending);
    }
    if (!eventually([&] { return accept_refusals(); })) return disagreement("the refusals");
    if (!eventually([&] { return at_rest(); })) return disagreement("who goes on");
    std::erase_if(expected_, [&](const auto& each) { return !model_.blocked(each.first); });
    return ::testing::AssertionSuccess();
  }

 private:
  struct expectation {
    std::size_t index;
    errc code{};
  };

  std::size_t below(std::size_t bound) { return random_() % bound; }

  /// In the arena, each run of bits is one slice.
  std::vector<buffer<word>> chosen(unsigned bits) const {
    std::vector<buffer<word>> found;
    while (bits != 0) {
      const auto first = static_cast<std::size_t>(std::countr_zero(bits));
      const auto count = static_cast<std::size_t>(arena_ ? std::countr_one(bits >> first) : 1);
      found.push_back(arena_ ? arena_.slice(first, count) : buffers_[first]);
      bits &= ~0U << (first + count);
    }
    return found;
  }

  unsigned random_run() {
    std::size_t count = 1;
    if (arena_) count = below(16) == 0 ? parts_ : 1 + below(2);
    return ((1U << count) - 1) << below(parts_ - count + 1);
  }

  void release(std::size_t thread, std::size_t index) {
    model_.end(index);
    expected_[thread] = {index};
    threads_[thread].start([this, index] { leases_[index].reset(); });
  }

  /// Only of a job that nothing follows, since the model knows no failures.
  void cancel(std::size_t index) {
    if (!model_.all([&](const call& c) { return c.after == index && c.open(); }).empty()) return;
    model_.end(index, phase::cancelled);
    EXPECT_TRUE(jobs_[index].cancel());
  }

  void make_call(std::size_t thread, const std::vector<std::size_t>& pending) {
    using enum verb;
    constexpr std::array verbs{lease, lease, lease, lease, launch, wait, submit, on_host};
    call made{verbs[below(verbs.size())], thread};
    if (made.what == wait && pending.empty()) made.what = lease;
    if (made.what == wait || (!pending.empty() && below(5) == 0)) made.after = pending[below(pending.size())];
    for (std::size_t n = made.what == wait ? 0 : 1 + below(made.queued() ? 3 : 2); n != 0; --n) {
      unsigned& bits = below(2) == 0 ? made.read : made.written;
      bits |= random_run();
    }
    const std::size_t index = model_.calls.size();
    model_.calls.push_back(made);
    model_.settle();
    if (!made.queued()) count(index);
    expected_[thread] = {index};
    threads_[thread].start([this, made, index] { perform(made, index); });
  }

  void count(std::size_t index) {
    if (model_.deadlocked().empty()) {
      ++(model_.calls[index].blocks_thread() ? seen_.blocked : seen_.granted);
      return;
    }
    ++seen_.refused;
    model alone = model_;
    for (const std::size_t other : model_.all(&call::blocks_thread)) {
      if (other != index) alone.end(other);
    }
    if (alone.deadlocked().empty()) ++seen_.refused_for_others;
  }

  void perform(const call& made, std::size_t index) {
    auto request = rt_.with(reads(chosen(made.read)), writes(chosen(made.written))).droppable();
    if (made.after) request.after(jobs_[*made.after]);
    if (made.what == verb::lease) leases_[index] = std::make_shared<decltype(request.lease())>(request.lease());
    if (made.what == verb::launch) request.launch(nothing);
    if (made.what == verb::wait) jobs_[*made.after].wait();
    if (made.what == verb::submit) jobs_[index] = request.submit(nothing);
    if (made.what == verb::on_host) jobs_[index] = request.on_host(nothing);
  }

  bool accept_refusals() {
    std::vector<std::size_t> refused;
    for (const auto& [thread, expected] : expected_) {
      if (threads_[thread].outcome() == errc::would_deadlock) refused.push_back(expected.index);
    }
    std::ranges::sort(refused);
    if (rt_.stats().deadlocks_refused != refusals_ + refused.size() || !model_.accept(refused)) return false;
    refusals_ += refused.size();
    for (const std::size_t index : refused) expected_[model_.calls[index].thread].code = errc::would_deadlock;
    return true;
  }

  bool at_rest() {
    for (const auto& [thread, expected] : expected_) {
      const std::optional<errc> outcome = threads_[thread].outcome();
      if (model_.blocked(thread) ? outcome.has_value() : outcome != expected.code) return false;
    }
    const auto agrees = [&](std::size_t index) { return jobs_[index].done() != model_.calls[index].open(); };
    return std::ranges::all_of(model_.all(&call::queued), agrees) &&
           rt_.stats().threads_blocked == model_.all(&call::blocks_thread).size();
  }

  ::testing::AssertionResult disagreement(const char* about) {
    return ::testing::AssertionFailure()
           << "the library and the model disagree about " << about << " after call " << model_.calls.size()
           << "; the model has " << model_.deadlocked().size() << " deadlocked\n"
           << rt_.dump();
  }

  std::mt19937 random_;
  tally& seen_;
  model model_;
  std::uint64_t refusals_ = 0;
  std::map<std::size_t, expectation> expected_;  // by thread, for each step that has not been seen to return
  test_runtime rt_{{.max_streams = 4, .max_jobs_per_stream = 8, .spin = 20us}};
  std::size_t parts_;
  buffer<word> arena_;  // either this or the next
  std::vector<buffer<word>> buffers_;
  std::array<job, steps> jobs_;  // this and the next by call
  std::array<std::shared_ptr<void>, steps> leases_;
  std::vector<scripted_thread> threads_;
};

void conduct_programs(bool on_slices) {
  tally seen;
  for (unsigned seed = 0; seed != 40; ++seed) {
    conductor program(seed, on_slices, seen);
    for (std::size_t i = 0; i != conductor::steps; ++i) ASSERT_TRUE(program.step()) << "seed " << seed;
  }
  EXPECT_GT(seen.granted, 100);
  EXPECT_GT(seen.blocked, 100);
  EXPECT_GT(seen.refused - seen.refused_for_others, 50);
  EXPECT_GT(seen.refused_for_others, 50);
}

TEST(deadlock, the_refusals_of_random_programs_are_exactly_the_real_deadlocks) { conduct_programs(false); }

TEST(deadlock, the_refusals_on_slices_of_one_buffer_are_exactly_the_real_deadlocks) { conduct_programs(true); }

}  // namespace
}  // namespace tasuki::testing::deadlock_model_test
