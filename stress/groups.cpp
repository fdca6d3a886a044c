// Groups with tight limits, beside an urgent flood and calls of no group.

#include <array>
#include <atomic>
#include <optional>

#include "scenarios.hpp"
#include "work.hpp"

namespace stress {
namespace {

using tasuki::errc;

/// A call that waits this long has been starved. It is shorter than the supervisor's patience.
constexpr std::chrono::seconds starvation(25);

/// A group, and the callers' own count of its jobs.
struct tenant {
  tasuki::group_options limits;
  tasuki::priority level = tasuki::priority::normal;
  tasuki::group handle{};  ///< Empty for the calls of no group.
  /// With one job in flight, nothing but that limit guards this. Two jobs at once would mix up their inputs.
  std::shared_ptr<word> scratch{};
  std::atomic<std::int64_t> not_begun{0};  ///< Relaxed, as a `tally` is.
  tally succeeded{};
  tally withdrawn{};
  tally overloaded{};
};

/// One thread's calls, each of which mixes its input into one of its sums.
class client {
 public:
  client(trial& t, rig& rt, worker& me, tenant& own)
      : t_(t), rt_(rt), me_(me), own_(own), input_(make_words(rt, "input", nth_placement(me.index()))) {
    perform(rt, verb::lease, update::fill(me.any()), input_.all());
    // Several chains, so that even one thread reaches the limits.
    while (sums_.size() != 4)
      sums_.emplace_back(make_words(rt, "sum", nth_placement(me.index() + sums_.size())));
  }

  void step() {
    modelled& sum = me_.pick(sums_);
    const update change = me_.sometimes_late(update::mix(me_.any()));
    auto request = rt_.with(writes(sum.real), reads(input_.real)).priority(own_.level).timeout(starvation);
    if (own_.handle) request.group(own_.handle);
    if (me_.one_in(8) ? perhaps_withdraw(request, change) : start(request, change)) {
      predict(change, sum.model, input_.model);
      own_.succeeded.add();
    }
    if (me_.one_in(32)) sum.verify(t_);
    if (!own_.handle || !me_.one_in(16)) return;
    const tasuki::group_statistics load = own_.handle.stats();
    t_.expect(load.pending <= own_.limits.max_pending && load.in_flight <= own_.limits.max_in_flight,
              "a group's figures are beyond its limits");
  }

  void verify() const {
    for (const modelled& each : sums_) each.verify(t_);
  }

 private:
  using mixing =
      decltype(std::declval<rig&>().with(writes(std::declval<words&>()), reads(std::declval<words&>())));

  [[nodiscard]] auto body(const update& change) const {
    return [change, scratch = own_.scratch.get()](tasuki::stream on, tasuki::device_span<word> to,
                                                  tasuki::device_span<const word> from) {
      if (scratch == nullptr) return apply(on, change, to, from);
      apply(on, update::copy(), {scratch, width}, from);
      apply(on, change, to, {scratch, width});
    };
  }

  /// False if a `try_` verb was refused.
  bool start(const mixing& request, const update& change) {
    switch (me_.below(8)) {
      case 0:
        return track(me_.one_in(2) ? request.try_launch(body(change)) : request.try_submit(body(change)));
      case 1:
        me_.track(request.launch(body(change)));
        break;
      case 2:
        me_.track(request.launch(rt_.batched(change)));
        break;
      case 3:
      case 4:
        me_.track(request.submit(rt_.batched(change)));
        break;
      case 5:
        me_.track(call(verb::on_host, request, applying(change)));
        break;
      default:
        submit_counted(request, change);
    }
    return true;
  }

  /// A job is pending at least from its call's return until its body begins.
  void submit_counted(const mixing& request, const update& change) {
    const tasuki::job queued = request.submit(
        [work = body(change), &not_begun = own_.not_begun](tasuki::stream on, auto to, auto from) {
          not_begun.fetch_sub(1, std::memory_order_relaxed);
          work(on, to, from);
        });
    t_.expect(std::cmp_less(own_.not_begun.fetch_add(1, std::memory_order_relaxed), own_.limits.max_pending),
              "a group has more jobs pending than its limit");
    me_.track(queued);
  }

  bool track(const tasuki::result<tasuki::job>& started) {
    if (!started && started.error() == errc::busy) return false;
    if (!started && started.error() == errc::overloaded) {
      own_.overloaded.add();
      return false;
    }
    me_.track(started.value());
    return true;
  }

  /// False if the job expired or was cancelled, or its call timed out for want of room.
  bool perhaps_withdraw(mixing& request, const update& change) {
    request.droppable().timeout(std::chrono::microseconds(me_.below(500)));
    tasuki::job doubtful;
    const std::error_code withdrawn = refusal({errc::timed_out, errc::cancelled}, [&] {
      doubtful = me_.one_in(2) ? request.submit(body(change)) : request.submit(rt_.batched(change));
      if (me_.one_in(2)) doubtful.cancel();
      doubtful.wait();
    });
    if (withdrawn && doubtful) own_.withdrawn.add();
    return !withdrawn;
  }

  trial& t_;
  rig& rt_;
  worker& me_;
  tenant& own_;
  modelled input_;
  std::vector<modelled> sums_;
};

void verify_figures(trial& t, const tenant& ended) {
  const tasuki::group_statistics end = ended.handle.stats();
  const std::string of = " of group " + ended.limits.name;
  t.expect_equal(end.pending + end.in_flight, 0, "the number of places left" + of);
  t.expect_equal(end.jobs_succeeded, ended.succeeded.total(), "the number of successes" + of);
  t.expect_equal(end.jobs_cancelled + end.jobs_timed_out, ended.withdrawn.total(),
                 "the number of withdrawn jobs" + of);
  t.expect_equal(end.jobs_failed, 0, "the number of failures" + of);
  t.expect_equal(end.calls_overloaded, ended.overloaded.total(), "the number of overloads" + of);
}

}  // namespace

void groups(trial& t) {
  std::array<tenant, 5> tenants{
      tenant{.limits = {.name = "serial", .max_pending = 6, .max_in_flight = 1}},
      tenant{.limits = {.name = "flood"}, .level = tasuki::priority::urgent},
      tenant{.limits = {.name = "short", .max_pending = 2}},
      tenant{.limits = {.name = "narrow", .max_in_flight = 2}},
      tenant{.limits = {}},
  };
  const std::span named = std::span(tenants).first(tenants.size() - 1);

  t.on_runtime({.max_pending_jobs = 24, .max_streams = 10}, [&](rig& rt) {
    for (tenant& each : named) each.handle = rt.make_group(each.limits);
    tenants.front().scratch = make_scratch(rt);
    tally served;

    t.on_threads([&](worker& me) {
      client mine(t, rt, me, tenants[me.index() % tenants.size()]);
      for (int step = 0; step != 8; ++step) mine.step();
      me.drain();
      served.add();
      // The load lasts until every thread has been served, or a starved one would get by once the time is up.
      while (me.going() || (served.total() != t.threads() && t.failure().empty())) mine.step();
      mine.verify();
    });
  });
  for (const tenant& each : named) verify_figures(t, each);
}

}  // namespace stress
