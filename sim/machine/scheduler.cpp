#include "machine/scheduler.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "machine/chance.hpp"
#include "machine/failure.hpp"
#include "machine/fiber.hpp"
#include "machine/heap.hpp"
#include "machine/journal.hpp"
#include "machine/policy.hpp"

namespace sim {
namespace {

using namespace std::chrono_literals;

constexpr moment no_deadline = moment::max();

constexpr nanoseconds step_time = 10ns;
constexpr nanoseconds relax_time = 200ns;
constexpr nanoseconds yield_time = 1us;
constexpr nanoseconds lone_yield_time = 50us;  // with nobody else to run, spinning would only cost real time

/// Time may jump to the next timer although threads could run, as it does for threads that have lost their
/// cores. The sum is bounded, or that could look like a hang.
constexpr nanoseconds most_time_skipped = 30ms;

/// A later timer never fires, so a generous time limit rescues nobody.
constexpr moment horizon = dawn + 10min;

/// No scenario needs as much. The pools take five seconds to give their idle memory back, and a schedule may
/// wait for that twice.
constexpr nanoseconds most_time = 15s;
constexpr std::uint64_t most_steps = 5'000'000;

struct thread {
  fiber stack;
  std::array<char, 16> name{};
  std::function<void()> run;
  const void* word = nullptr;
  moment deadline = no_deadline;
};

struct schedule_state {
  thread_id running = 0;
  std::size_t started = 0;
  thread_set live = 0;
  thread_set runnable = 0;
  thread_set timed = 0;     ///< Asleep with a deadline.
  thread_set on_words = 0;  ///< In `sleep_on`.
  thread_set napping = 0;
  thread_set awaiting_idleness = 0;

  std::uint64_t steps = 0;
  std::uint64_t next_preemption = 0;
  std::uint64_t next_decision = 0;  ///< Sooner than that if a thread of higher priority has woken.
  std::size_t spins = 0;
  std::size_t spins_per_yield = 0;

  moment time_but_for_steps = dawn;
  moment next_timer = no_deadline;
  nanoseconds skipped{};
  std::size_t percent_of_jumps = 0;

  bool audits = true;
  bool changed_since_audit = false;
  const void* audited_word = nullptr;
};

std::array<thread, max_threads> threads;
fiber outside;
policy order;
schedule_state state;
int stepping_stops = 1;  // steps count only inside a schedule

/// While one thread has others look at something, they hand back to it.
thread_id inspector = 0;
void (*visitor)() = nullptr;

void switch_to(thread_id next) {
  const thread_id own = std::exchange(state.running, next);
  if (own == next) return;
  threads[own].stack.switch_to(threads[next].stack);
  if (visitor != nullptr && own != inspector) {
    visitor();
    switch_to(inspector);
  }
}

void make_runnable(thread_id woken) {
  state.runnable |= only(woken);
  state.on_words &= ~only(woken);
  state.napping &= ~only(woken);
  state.timed &= ~only(woken);
  if (order.outranks(woken, state.running)) state.next_decision = state.steps;
}

/// Also brings `next_timer` up to date, which is too early after a timed sleeper has been woken.
void fire_timers() {
  state.next_timer = no_deadline;
  for (thread_set left = state.timed; left != 0; left = rest_of(left)) {
    const moment deadline = threads[first_of(left)].deadline;
    if (deadline <= now()) {
      make_runnable(first_of(left));
    } else {
      state.next_timer = std::min(state.next_timer, deadline);
    }
  }
}

void jump_to_next_timer() {
  state.time_but_for_steps += state.next_timer - now();
  fire_timers();
}

/// With every thread asleep, no wake-up is on its way. So a thread whose condition holds has lost one, even if
/// a timer or a later wake-up would hide that. Each is woken for no reason, and must go straight back to sleep.
void audit_sleepers() {
  if (!state.audits || state.napping != 0 || !std::exchange(state.changed_since_audit, false)) return;
  inspector = state.running;
  stop_stepping();
  for (thread_set left = state.on_words & ~only(inspector); left != 0; left = rest_of(left)) {
    state.audited_word = threads[first_of(left)].word;
    switch_to(first_of(left));
  }
  state.audited_word = nullptr;
  resume_stepping();
}

void fail_if_audited() {
  if (state.audited_word == nullptr) return;
  fail("a lost wake-up: thread ", self(), " (", name_of(self()),
       ") could have gone on, but was left asleep with no other thread running");
}

void pass_idle_time() {
  audit_sleepers();
  fire_timers();
  if (state.runnable != 0) return;
  if (state.timed != 0) return jump_to_next_timer();
  if (state.awaiting_idleness == 0) fail("a hang: every thread is asleep for good");
  state.runnable = std::exchange(state.awaiting_idleness, 0);
}

void perhaps_skip_time() {
  if (state.timed == 0 || !percent(state.percent_of_jumps)) return;
  fire_timers();
  if (state.timed == 0 || state.next_timer - now() > most_time_skipped - state.skipped) return;
  state.skipped += state.next_timer - now();
  jump_to_next_timer();
}

/// `passed_over` runs only if nobody else can.
thread_id choose_next(thread_set passed_over) {
  if (now() >= state.next_timer) fire_timers();
  if (state.runnable == 0) {
    pass_idle_time();
  } else {
    perhaps_skip_time();
  }
  if (now() - dawn > most_time) fail("a hang: the threads only poll");
  if (state.steps > most_steps) fail("a hang: the threads spin");
  state.next_decision = state.next_preemption;
  state.spins = 0;
  const thread_set others = state.runnable & ~passed_over;
  return order.choose(others != 0 ? others : state.runnable);
}

void give_way(const char* reason, thread_set passed_over) {
  const thread_id next = choose_next(passed_over);
  if (next != state.running) note(reason, next);
  switch_to(next);
}

[[gnu::noinline]] void decide() {
  if (state.steps >= state.next_preemption) {
    order.demote(state.running);
    state.next_preemption = state.steps + order.steps_until_preemption();
  }
  give_way("is preempted by thread #", 0);
}

void take_step() {
  if (stepping_stops == 0 && ++state.steps >= state.next_decision) decide();
}

void block(moment deadline) {
  fail_if_audited();
  state.runnable &= ~only(state.running);
  if (deadline < horizon) {
    threads[state.running].deadline = deadline;
    state.timed |= only(state.running);
    state.next_timer = std::min(state.next_timer, deadline);
  }
  switch_to(choose_next(0));
}

fiber& run_thread() {
  if (visitor != nullptr) switch_to(inspector);
  thread& own = threads[state.running];
  own.run();
  own.run = nullptr;
  note("ends");
  state.live &= ~only(state.running);
  state.runnable &= ~only(state.running);
  wake(&own, max_threads);
  if (state.live == 0) return outside;
  state.running = choose_next(0);
  return threads[state.running].stack;
}

std::uint64_t in_microseconds(nanoseconds length) {
  return static_cast<std::uint64_t>(std::max(length, 0ns) / 1us);
}

}  // namespace

void run_threads(std::function<void()> main) {
  state = {};
  order.draw();
  state.spins_per_yield = one_of<std::size_t>({1, 1, 8, 250});
  state.percent_of_jumps = one_of<std::size_t>({0, 0, 1, 10});
  state.next_decision = state.next_preemption = order.steps_until_preemption();
  start_thread("main", std::move(main));
  resume_stepping();
  outside.switch_to(threads.front().stack);
  stop_stepping();
}

thread_id start_thread(std::string_view name, std::function<void()> run) {
  if (state.started == max_threads) fail("the schedule has started more than ", max_threads, " threads");
  const thread_id made = state.started++;
  thread& fresh = threads[made];
  fresh.name = {};
  name.copy(fresh.name.data(), fresh.name.size() - 1);
  fresh.run = std::move(run);
  fresh.stack.start(run_thread);
  order.add(made);
  state.live |= only(made);
  make_runnable(made);
  return made;
}

void join_thread(thread_id thread) {
  if (thread == self()) fail("a thread joins itself");
  while ((state.live & only(thread)) != 0) sleep_on(&threads[thread], no_deadline);
}

thread_id self() noexcept { return state.running; }
const char* name_of(thread_id thread) noexcept { return threads[thread].name.data(); }
std::size_t live_threads() noexcept { return static_cast<std::size_t>(std::popcount(state.live)); }

moment now() noexcept {
  return state.time_but_for_steps + (step_time * static_cast<std::int64_t>(state.steps));
}
std::uint64_t steps() noexcept { return state.steps; }

void before_access(const void* address) noexcept {
  take_step();
  if (is_freed(address)) fail("an atomic was used after its memory had been freed");
}

void after_change() noexcept {
  fail_if_audited();
  state.changed_since_audit = true;
  take_step();
}

void stop_stepping() noexcept { ++stepping_stops; }
void resume_stepping() noexcept { --stepping_stops; }

void relax() noexcept {
  state.time_but_for_steps += relax_time;
  if (++state.spins >= state.spins_per_yield) yield();
}

void yield() noexcept {
  fail_if_audited();
  ++state.steps;
  state.time_but_for_steps += state.runnable == only(state.running) ? lone_yield_time : yield_time;
  order.demote(state.running);
  give_way("spins, and yields to thread #", only(state.running));
}

void sleep_on(const void* word, moment deadline) noexcept {
  if (word == state.audited_word) return switch_to(inspector);
  if (deadline == no_deadline) {
    note("sleeps");
  } else {
    note("sleeps for up to # us", in_microseconds(deadline - now()));
  }
  threads[state.running].word = word;
  state.on_words |= only(state.running);
  block(deadline);
}

void wake(const void* word, int threads_to_wake) noexcept {
  thread_set sleepers = 0;
  for (thread_set left = state.on_words; left != 0; left = rest_of(left)) {
    if (threads[first_of(left)].word == word) sleepers |= only(first_of(left));
  }
  for (; sleepers != 0 && threads_to_wake != 0; --threads_to_wake) {
    const thread_id woken = policy::any_of(sleepers);
    sleepers &= ~only(woken);
    note("wakes thread #", woken);
    make_runnable(woken);
  }
}

void allow_late_wake_ups() noexcept { state.audits = false; }

void nap(nanoseconds length) noexcept {
  note("naps for # us", in_microseconds(length));
  state.napping |= only(state.running);
  block(now() + length);
}

void pause(nanoseconds length) noexcept {
  if (length == 0ns) return take_step();
  note("takes # us", in_microseconds(length));
  block(now() + length);
}

void await_idleness() noexcept {
  note("waits until all others are idle");
  state.awaiting_idleness |= only(state.running);
  block(no_deadline);
}

void visit_threads(void (*visit)()) {
  if (state.live == 0) return;
  visit();
  inspector = state.running;
  visitor = visit;
  for (thread_set left = state.live & ~only(inspector); left != 0; left = rest_of(left))
    switch_to(first_of(left));
}

}  // namespace sim
