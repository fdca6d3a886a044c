// The host against the device, and against itself.

#include <array>
#include <atomic>
#include <thread>

#include "scenarios.hpp"
#include "work.hpp"

namespace stress {
namespace {

/// A buffer whose contents are `update::fill(version)`. A read sees a version between `placed` before its call
/// and `announced` after it.
struct versioned {
  words real;
  std::atomic<word> announced{0};
  std::atomic<word> placed{0};
};

struct version_bounds {
  word oldest = 0;
  word newest = 0;
};

void expect_version(trial& t, std::span<const word> found, version_bounds bounds) {
  const word version = found[0];
  t.expect(version >= bounds.oldest, "a reader saw a version that had already been replaced");
  t.expect(version <= bounds.newest, "a reader saw a version that was written after it");
  std::array<word, width> whole{};
  predict(update::fill(version), whole);
  t.expect_equal(found, whole, "a reader's snapshot");
}

/// Moves an amount between two accounts, leasing one after the other. False if the second is refused.
bool move_by_two_leases(worker& me, account& from, account& to) {
  const auto first = from.real.host_write();
  std::this_thread::yield();
  // The refusal is caught while `first` is held: a write lease that an exception ends marks its data.
  return !refusal({tasuki::errc::would_deadlock}, [&] {
    const auto second = to.real.host_write();
    const word amount = me.any();
    apply(host{}, update::add(-amount), first);
    apply(host{}, update::add(amount), second);
    from.booked.add(0 - amount);
    to.booked.add(amount);
  });
}

}  // namespace

void staging(trial& t) {
  t.on_runtime({}, [&](rig& rt) {
    t.on_threads([&](worker& me) {
      modelled sum(make_words(rt, "sum", nth_placement(me.index())));
      std::vector<modelled> inputs;
      // The first two placements have a host copy for good, which a stale pointer cannot outlive.
      for (std::size_t i = 0; i != (t.racy() ? 2U : 4U); ++i) {
        inputs.emplace_back(make_words(rt, "input", nth_placement(i), 2 * width));
      }

      while (me.going()) {
        modelled& input = me.pick(inputs);
        std::span<word> stale;
        if (t.racy()) {
          const auto lease = input.real.host_write();
          stale = lease.span();
        }
        for (int refill = 0; refill != 4; ++refill) {
          const update samples = update::fill(me.any());
          me.track(perform(rt, host_verb(me), samples, input.any_slice(me, 1 + me.below(2 * width))));
          for (int use = 0; use != 4; ++use) {
            const update change = me.sometimes_late(update::mix(me.any()));
            me.track(perform(rt, device_verb(me), change, sum.all(), input.any_slice(me, width)));
          }
          if (t.racy()) apply(host{}, samples, stale);
        }
        sum.verify(t);
      }
    });
  });
}

void readers(trial& t) {
  t.on_runtime({}, [&](rig& rt) {
    std::array<versioned, 4> tables;
    for (std::size_t i = 0; i != tables.size(); ++i) {
      tables[i].real = make_words(rt, "table " + std::to_string(i), nth_placement(i));
      perform(rt, verb::lease, update::fill(0), tables[i].real);
    }

    t.on_threads([&](worker& me) {
      std::array<version_bounds, 8> bounds;
      const words snapshots = make_words(rt, "snapshots", nth_placement(me.index()), bounds.size() * width);
      while (me.going()) {
        for (std::size_t i = 0; i != bounds.size(); ++i) {
          versioned& table = me.pick(tables);
          // The writer reads too, so that its queued jobs overlap even where it is the only thread.
          if (me.index() == 0) {
            const word version = ++table.announced;
            me.track(perform(rt, any_verb(me), me.sometimes_late(update::fill(version)), table.real));
            table.placed = version;
          }
          bounds[i].oldest = table.placed;
          me.track(perform(rt, any_verb(me), me.sometimes_late(update::copy()),
                           snapshots.slice(i * width, width), table.real));
          bounds[i].newest = table.announced;
        }
        if (t.racy()) {
          const auto shared = tables[0].real.host_read();
          apply(host{}, update::add(1), std::span(const_cast<word*>(shared.data()), shared.size()));
        }

        const auto seen = snapshots.host_read();
        for (std::size_t i = 0; i != bounds.size(); ++i) {
          expect_version(t, seen.span().subspan(i * width, width), bounds[i]);
        }
      }
    });
  });
}

void cycles(trial& t) {
  t.on_runtime({}, [&](rig& rt) {
    const std::size_t count = 2 + (t.threads() / 2);
    std::vector<account> tangled = make_accounts(rt, "tangled", count);
    std::vector<account> ranked = make_accounts(rt, "ranked", count);
    tally refused;

    t.on_threads([&](worker& me) {
      modelled held(make_words(rt, "held", nth_placement(me.index())));
      modelled behind(make_words(rt, "behind", nth_placement(me.index() + 1)));
      while (me.going()) {
        // In any order, cycles form between threads. One that is not refused is the watchdog's to find.
        const std::size_t a = me.below(count);
        const std::size_t b = (a + 1 + me.below(count - 1)) % count;
        if (!move_by_two_leases(me, tangled[a], tangled[b])) refused.add();

        t.expect(move_by_two_leases(me, ranked[std::min(a, b)], ranked[std::max(a, b)]),
                 "leases taken in one order by all threads were refused as a deadlock");

        // A cycle of one thread and its own job, which must run once the lease has ended.
        auto lease = held.real.host_overwrite();
        const update contents = update::fill(me.any());
        predict(contents, held.model);
        const tasuki::job blocked = perform(rt, queued_verb(me), update::mix(1), behind.all(), held.all());
        const auto code = refusal({tasuki::errc::would_deadlock}, [&] {
          if (me.one_in(2)) {
            blocked.wait();
          } else {
            behind.verify(t);
          }
        });
        t.expect(bool(code), "a wait behind the thread's own lease ended");
        refused.add();
        apply(host{}, contents, lease);
        lease.release();
        behind.verify(t);
      }
    });

    verify(t, tangled);
    verify(t, ranked);
    t.expect_equal(rt.stats().deadlocks_refused, refused.total(), "the runtime's count of refusals");
  });
}

}  // namespace stress
