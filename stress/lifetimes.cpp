// Buffers, threads and runtimes that end while their work goes on.

#include <future>
#include <mutex>

#include "scenarios.hpp"
#include "work.hpp"

namespace stress {
namespace {

using tasuki::errc;

constexpr std::size_t largest_words = 4096;

/// Makes a buffer, mixes a part of it into `sum`, and drops it without waiting.
void use_and_drop(rig& rt, worker& me, modelled& sum) {
  const std::size_t count = width + me.below(largest_words - width + 1);
  modelled scratch(make_words(rt, "scratch", nth_placement(me.any()), count));
  // Left alone it must read as zeros, whatever its memory held before.
  const bool filled = !me.one_in(4);
  const verb fill = me.one_in(4) ? verb::lease : verb::launch;
  if (filled) me.track(perform(rt, fill, me.sometimes_late(update::fill(me.any())), scratch.all()));
  // A queued job that gets no memory would mark `sum`, so one is queued only where it needs none.
  const verb use = filled && fill == verb::launch ? device_verb(me) : verb::launch;
  me.track(perform(rt, use, me.sometimes_late(update::mix(0)), sum.all(), scratch.any_slice(me, width)));
}

/// One runtime's last moments. The first thread shuts it down, and all call it until they are refused.
class last_moments {
 public:
  last_moments(trial& t, rig& rt, bool impatient) : trial_(&t), rt_(&rt), impatient_(impatient) {}

  void run() {
    trial_->on_threads([&](worker& me) {
      ended_by_shutdown([&] { keep_calling(me); });
      while (ended_by_shutdown([&] { me.drain(); })) {
      }
    });
    trial_->expect_equal(checks_run_.total(), checks_run_at_shutdown_, "the number of host jobs that ever ran");
    if (!impatient_) {
      trial_->expect_equal(checks_run_.total(), checks_accepted_.total(),
                           "the number of accepted jobs that ran");
    }
  }

 private:
  bool ended_by_shutdown(const std::function<void()>& action) const {
    return bool(impatient_ ? refusal({errc::shut_down, errc::cancelled, errc::dependency_failed}, action)
                           : refusal({errc::shut_down}, action));
  }

  void keep_calling(worker& me) {
    const auto last_call = clock::now() + std::chrono::microseconds(me.below(20'000));
    modelled chain(make_words(*rt_, "chain", nth_placement(me.any())));
    while (me.going()) {
      for (int i = 0; i != 4; ++i) {
        me.track(perform(*rt_, any_verb(me), me.sometimes_late(update::mix(me.any())), chain.all()));
      }
      // No lease is given afterwards, so the data is checked by jobs that the shutdown has to wait for.
      tasuki::job check = rt_->with(reads(chain.real)).on_host([this, wanted = chain.model](auto found) {
        trial_->expect_equal(found, wanted, "chain");
        checks_run_.add();
      });
      checks_accepted_.add();
      me.track(std::move(check));
      if (me.index() == 0 && clock::now() > last_call) break;
    }
    if (me.index() == 0) shut_down();
  }

  void shut_down() {
    if (impatient_) rt_->shutdown_for(std::chrono::microseconds(50));
    rt_->shutdown();
    checks_run_at_shutdown_ = checks_run_.total();
    const tasuki::statistics left = rt_->stats();
    trial_->expect_equal(left.jobs_queued + left.jobs_in_flight, 0, "the number of jobs left by shutdown");
    trial_->expect(rt_->with().try_on_host([] {}).error() == errc::shut_down, "a call got past shutdown");
  }

  trial* trial_;
  rig* rt_;
  bool impatient_;
  tally checks_accepted_, checks_run_;
  std::uint64_t checks_run_at_shutdown_ = 0;
};

}  // namespace

void allocation(trial& t) {
  const std::size_t largest_that_fit = 2 + (t.threads() / 4);
  const std::size_t limit = ((largest_that_fit * largest_words) + (t.threads() * width)) * sizeof(word);
  t.on_runtime({.max_device_bytes = limit, .max_pinned_bytes = limit}, [&](rig& rt) {
    std::vector<modelled> sums;
    sums.reserve(t.threads());
    while (sums.size() != t.threads()) sums.emplace_back(make_words(rt, "sum", tasuki::placement::mapped));

    // With only so many handles alive, what they keep always fits, and any refusal is a fault.
    std::vector<std::mutex> shares(largest_that_fit);
    t.on_threads([&](worker& me) {
      modelled& sum = sums[me.index()];
      while (me.going()) {
        const std::lock_guard share(shares[me.index() % shares.size()]);
        const bool refused = bool(refusal({errc::out_of_memory}, [&] { use_and_drop(rt, me, sum); }));
        t.expect(!refused, "memory that was about to come back was refused");
        if (me.one_in(64)) sum.verify(t);
      }
      sum.verify(t);
    });
    const tasuki::statistics used = rt.stats();
    t.expect(used.device.peak <= limit && used.pinned.peak <= limit, "the memory limit was exceeded");
  });
}

void thread_churn(trial& t) {
  t.on_runtime({}, [&](rig& rt) {
    // Only the token guards this count, so a lapse loses an increment or shows under ThreadSanitizer.
    const tasuki::token guard = rt.make_token("census");
    std::uint64_t census = 0;
    tally born;

    t.on_threads([&](worker& me) {
      modelled heirloom(make_words(rt, "heirloom", nth_placement(me.index())));
      // The parent only waits for its child, so the two can share `me`.
      const auto child = [&](tasuki::host_lease<word> inherited) {
        if (inherited) {
          const update change = update::mix(me.any());
          apply(host{}, change, inherited);
          predict(change, heirloom.model);
          inherited.release();
        }
        me.track(rt.with(writes(guard)).launch([&](tasuki::stream) { ++census; }));
        born.add();
        for (std::size_t n = 1 + me.below(16); n != 0; --n) {
          me.track(perform(rt, any_verb(me), me.sometimes_late(update::mix(me.any())), heirloom.all()));
        }
      };
      while (me.going()) {
        auto lease = me.one_in(4) ? heirloom.real.host_write().detach() : tasuki::host_lease<word>();
        std::async(std::launch::async, child, std::move(lease)).get();
      }
      heirloom.verify(t);
    });
    t.expect_equal(census, born.total(), "the count that a token guards");
  });
}

void shutdown(trial& t) {
  // Making streams and events is slow on a GPU, so these runtimes have few.
  const tasuki::options small{.max_streams = 5, .max_jobs_per_stream = 8, .dispatchers = 2};
  for (std::size_t round = 0; round < 2 || t.going(); ++round) {
    t.on_runtime(small, [&](rig& rt) { last_moments(t, rt, round % 2 == 1).run(); });
  }
}

}  // namespace stress
