// Many threads on the few members of a pool.

#include <latch>
#include <stdexcept>
#include <tasuki/pool.hpp>
#include <thread>

#include "scenarios.hpp"
#include "work.hpp"

namespace stress {
namespace {

/// Scratch memory that nothing but the pool guards. Two jobs at once would each get the other's input.
class workspace {
 public:
  explicit workspace(const rig& rt) : on_device_(make_scratch(rt)) {}

  [[nodiscard]] tasuki::device_span<word> at(tasuki::stream) {
    ++uses_;
    return {on_device_.get(), width};
  }
  [[nodiscard]] std::span<word> at(host) {
    ++uses_;
    return on_host_;
  }

  [[nodiscard]] std::uint64_t uses() const { return uses_; }

 private:
  std::shared_ptr<word> on_device_;
  std::vector<word> on_host_ = std::vector<word>(width);
  std::uint64_t uses_ = 0;  // not atomic, so that a race loses a count, and ThreadSanitizer sees it
};

using workspaces = tasuki::pool<workspace>;

/// Calls `work(where, member, spans...)` through a random verb that takes a pool. A `try_` verb that is refused
/// gives no job.
template <class Request, class Work>
tasuki::job call_with_member(worker& me, const Request& request, const Work& work) {
  const auto here = [work](workspace& mine, const auto&... spans) { work(host{}, mine, spans...); };
  switch (me.below(8)) {
    case 0:
      return request.on_host(here);
    case 1: {
      const tasuki::result<tasuki::job> started = request.try_launch(work);
      if (started) return *started;
      const bool may_refuse =
          started.error() == tasuki::errc::busy || started.error() == tasuki::errc::overloaded;
      return may_refuse ? tasuki::job() : started.value();
    }
    case 2:
    case 3:
    case 4:
      return request.launch(work);
    default:
      return request.submit(work);
  }
}

/// Mixes `input` into `sum` by way of a member. Now and then the job may end without running.
void mix_through_member(trial& t, rig& rt, worker& me, const workspaces& shared, modelled& sum, modelled& input,
                        tally& bodies) {
  const update change = me.sometimes_late(update::mix(me.any()));
  const auto work = [change, &bodies](auto where, workspace& mine, const auto& to, const auto& from) {
    bodies.add();
    const auto scratch = mine.at(where);
    apply(where, update::copy(), scratch, from);
    apply(where, change, to, scratch);
  };
  auto request = rt.with(one_of(shared), writes(sum.real), reads(input.real)).droppable();
  if (me.one_in(8)) request.priority(tasuki::priority::urgent);
  const bool is_doubtful = me.one_in(8);
  if (is_doubtful) request.timeout(std::chrono::microseconds(me.below(300)));

  const auto start = [&] {
    const tasuki::job started = call_with_member(me, request, work);
    if (!started) return;
    if (is_doubtful) {
      if (me.one_in(2)) started.cancel();
      started.wait();
    }
    predict(change, sum.model, input.model);
    me.track(started);
  };
  const bool gave_up = bool(refusal({tasuki::errc::timed_out, tasuki::errc::cancelled}, start));
  t.expect(is_doubtful || !gave_up, "a call with no time limit expired or was cancelled");
}

/// The body fails, but its late work still spoils the member for any job that gets it too soon.
void throw_after_enqueuing(trial& t, rig& rt, const workspaces& shared, tally& bodies) {
  const tasuki::job failing = rt.with(one_of(shared)).submit([&bodies](tasuki::stream s, workspace& mine) {
    bodies.add();
    apply(s, update{.offset = 0xbad, .delay_us = 50}, mine.at(s));
    throw std::runtime_error("a planned failure");
  });
  t.expect(bool(refusal({tasuki::errc::job_failed}, [&] { failing.wait(); })),
           "a job that threw has succeeded");
}

/// Holds all members at once, which hangs if one was lost.
std::uint64_t count_uses(trial& t, rig& rt, const workspaces& shared, std::size_t members) {
  tally uses;
  std::latch all_held(static_cast<std::ptrdiff_t>(members));
  const auto hold_one = [&] {
    const auto body = [&](tasuki::stream, workspace& mine) {
      uses.add(mine.uses());
      all_held.arrive_and_wait();
    };
    t.guard([&] { rt.with(one_of(shared)).launch(body).wait(); });
  };
  std::vector<std::jthread> holders(members);
  for (std::jthread& each : holders) each = std::jthread(hold_one);
  holders.clear();
  return uses.total();
}

}  // namespace

void contexts(trial& t) {
  t.on_runtime({}, [&](rig& rt) {
    const std::size_t members = 2 + (t.threads() / 16);
    const workspaces shared(rt, members, [&](std::size_t /*index*/) { return workspace(rt); });
    tally bodies;

    t.on_threads([&](worker& me) {
      // Several chains, so that even one thread has more jobs ready than there are members.
      std::vector<modelled> sums;
      std::vector<modelled> inputs;
      for (std::size_t i = 0; i != 4; ++i) {
        sums.emplace_back(make_words(rt, "sum", nth_placement(me.index() + i)));
        inputs.emplace_back(make_words(rt, "input", nth_placement(me.index() + i + 1)));
        me.track(perform(rt, any_verb(me), update::fill(me.any()), inputs.back().all()));
      }
      while (me.going()) {
        mix_through_member(t, rt, me, shared, me.pick(sums), me.pick(inputs), bodies);
        if (me.one_in(8)) me.track(perform(rt, any_verb(me), update::fill(me.any()), me.pick(inputs).all()));
        if (me.one_in(32)) throw_after_enqueuing(t, rt, shared, bodies);
        if (me.one_in(32)) me.pick(sums).verify(t);
      }
      for (const modelled& each : sums) each.verify(t);
    });
    t.expect_equal(count_uses(t, rt, shared, members), bodies.total(), "the members' count of their jobs");
  });
}

}  // namespace stress
