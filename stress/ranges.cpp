// Many threads on the slices of one buffer.

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>
#include <tasuki/check.hpp>
#include <thread>

#include "scenarios.hpp"
#include "work.hpp"

namespace stress {
namespace {

constexpr std::size_t placement_count = 4;

/// A buffer that all threads slice. A call holds the mutexes of the stripes that it touches, so that the model
/// sees conflicting calls in the library's order, while calls on other stripes go on.
class striped_arena {
 public:
  static constexpr std::size_t stripes = 16;
  static constexpr std::size_t stripe_size = 16;
  static constexpr std::size_t size = stripes * stripe_size;

  explicit striped_arena(words made) : data(std::move(made)) {}

  /// Locks the stripes of `count` elements from each offset.
  [[nodiscard]] std::vector<std::unique_lock<std::mutex>> lock(std::initializer_list<std::size_t> offsets,
                                                               std::size_t count) {
    std::vector<std::unique_lock<std::mutex>> locks;
    for (std::size_t i = 0; i != stripes; ++i) {
      const auto touches = [&](std::size_t at) {
        return at < (i + 1) * stripe_size && i * stripe_size < at + count;
      };
      if (std::ranges::any_of(offsets, touches)) locks.emplace_back(mutexes_.at(i));
    }
    return locks;
  }

  modelled data;

 private:
  std::array<std::mutex, stripes> mutexes_;
};

void use_any_slice(trial& t, rig& rt, worker& me, striped_arena& shared) {
  constexpr std::size_t size = striped_arena::size;
  const std::size_t count = me.one_in(64) ? size : me.below(me.one_in(2) ? 4 : 40);
  const std::size_t to = me.below(size - count + 1);
  const std::size_t from = me.below(size - count + 1);
  const auto locks = shared.lock({to, from}, count);
  const modelled_range target = shared.data.slice(to, count);
  // A kernel's threads would race on a source that overlaps its target.
  const bool has_source = (to + count <= from || from + count <= to) && !me.one_in(4);
  const bool overwrites = me.one_in(16);
  // An overwrite would otherwise wipe out the evidence of an earlier fault.
  if (overwrites || me.one_in(16)) target.verify(t);
  me.track(perform(rt, any_verb(me),
                   me.sometimes_late(overwrites ? update::fill(me.any()) : update::mix(me.any())), target,
                   has_source ? shared.data.slice(from, count) : modelled_range{}));
}

/// One to three bytes that one thread owns, between those of others.
class byte_run {
 public:
  /// The `n`th of the runs that tile a buffer.
  byte_run(const words& whole, std::size_t n)
      : real(whole.as<octet>().slice(start_of(n), start_of(n + 1) - start_of(n))), model_(real.size()) {}

  static constexpr std::size_t start_of(std::size_t n) { return (2 * n) - (n % 3 == 0 ? 0 : 1); }

  void change(rig& rt, worker& me) {
    const bool fills = me.one_in(16);
    const update next = me.sometimes_late(fills ? update::fill(me.any()) : update::mix(me.any()));
    me.track(call(any_verb(me), rt.with(fills ? overwrites(real) : writes(real)), applying(next)));
    predict(next);
  }

  void predict(update change) {
    change.delay_us = 0;
    apply(host{}, change, model_);
  }

  void verify(trial& t) const {
    const auto found = real.host_read();
    for (std::size_t i = 0; i != model_.size(); ++i) t.expect_equal(found[i], model_[i], "a byte of a slice");
  }

  tasuki::buffer<octet> real;

 private:
  std::vector<octet> model_;
};

/// Two jobs write one run, although the second names only the run beside it.
void reach_into_neighbour(rig& rt, worker& me, const byte_run& victim, const byte_run& named) {
  tasuki::device_span<octet> kept;
  me.track(rt.with(writes(victim.real)).launch([&](tasuki::stream s, tasuki::device_span<octet> to) {
    kept = to;
    apply(s, update{.keep = 1, .delay_us = 50}, to);
  }));
  me.track(rt.with(writes(named.real)).submit([kept](tasuki::stream s, tasuki::device_span<octet>) {
    tasuki::check::touches(kept);
    apply(s, update::add(1), kept);
  }));
}

/// One thread's pages, which lie between those of the others, and the prefix that all threads read.
class page_owner {
 public:
  static constexpr std::size_t page_size = 8;
  static constexpr std::size_t pages_each = 8;

  page_owner(trial& t, rig& rt, worker& me, modelled& cache)
      : t_(t), rt_(rt), me_(me), prefix_(cache.slice(0, page_size)) {
    for (std::size_t i = 0; i != pages_each; ++i)
      own_.push_back(cache.slice((1 + (i * t.threads()) + me.index()) * page_size, page_size));
  }

  /// One job that writes a few pages from a few others. Now and then it may end without running.
  void step(const tasuki::batch_kind<paged_update>& kind) {
    for (modelled_range& each : own_) std::swap(each, me_.pick(own_));
    const std::span<const modelled_range> targets = std::span(own_).first(1 + me_.below(3));
    std::vector<modelled_range> sources(own_.end() - static_cast<std::ptrdiff_t>(me_.below(4)), own_.end());
    sources.push_back(prefix_);

    auto request = rt_.with(writes(buffers_of(targets)), reads(buffers_of(sources)));
    const update change = me_.sometimes_late(update::mix(me_.any()));
    if (!me_.one_in(16)) {
      me_.track(me_.one_in(4) ? request.launch(kind(change)) : request.submit(kind(change)));
    } else if (!runs_in_spite_of_limits(request, kind(change))) {
      return mend(targets);
    }
    for (const modelled_range& to : targets) {
      for (const modelled_range& from : sources) predict(change, to.model, from.model);
    }
  }

  void use_one_page() { me_.track(perform(rt_, any_verb(me_), update::mix(me_.any()), me_.pick(own_))); }

  void verify() const {
    for (const modelled_range& each : own_) each.verify(t_);
  }

 private:
  static std::vector<words> buffers_of(std::span<const modelled_range> ranges) {
    std::vector<words> all(ranges.size());
    std::ranges::transform(ranges, all.begin(), &modelled_range::real);
    return all;
  }

  template <class Request, class Body>
  bool runs_in_spite_of_limits(Request& request, const Body& body) {
    tasuki::job doubtful;
    // The limit also bounds the call's own waits, and a call that is refused marks nothing.
    const auto submit = [&] {
      doubtful = request.timeout(std::chrono::microseconds(me_.below(300))).submit(body);
    };
    while (refusal({tasuki::errc::timed_out}, submit)) std::this_thread::yield();
    if (me_.one_in(2)) doubtful.cancel();
    return !refusal({tasuki::errc::timed_out, tasuki::errc::cancelled}, [&] { doubtful.wait(); });
  }

  /// A mark on any other page fails the next call that uses it.
  void mend(std::span<const modelled_range> marked) {
    for (const modelled_range& page : marked) {
      const words part = page.real.slice(me_.below(page_size), 1);
      t_.expect(bool(refusal({tasuki::errc::dependency_failed}, [&] { part.host_read().release(); })),
                "a page is not marked, although the job that was to write it did not run");
      if (me_.one_in(2)) {
        me_.track(perform(rt_, any_verb(me_), update::fill(me_.any()), page));
      } else {
        page.real.clear_error();
        rt_.with(reads(page.real)).copy_to(page.model);
      }
    }
  }

  trial& t_;
  rig& rt_;
  worker& me_;
  modelled_range prefix_;
  std::vector<modelled_range> own_;
};

}  // namespace

void arena(trial& t) {
  t.on_runtime({}, [&](rig& rt) {
    std::deque<striped_arena> arenas;
    for (std::size_t i = 0; i != placement_count; ++i)
      arenas.emplace_back(make_words(rt, "arena " + std::to_string(i), nth_placement(i), striped_arena::size));
    t.on_threads([&](worker& me) {
      while (me.going()) use_any_slice(t, rt, me, me.pick(arenas));
    });
    for (const striped_arena& each : arenas) each.data.verify(t);
  });
}

void neighbours(trial& t) {
  t.on_runtime({}, [&](rig& rt) {
    std::array<words, placement_count> arenas;
    for (std::size_t i = 0; i != placement_count; ++i)
      arenas.at(i) = make_words(rt, "arena " + std::to_string(i), nth_placement(i), t.threads() + 1);

    t.on_threads([&](worker& me) {
      std::vector<std::array<byte_run, 2>> own;
      own.reserve(arenas.size());
      for (const words& whole : arenas)
        own.push_back({byte_run(whole, 2 * me.index()), byte_run(whole, (2 * me.index()) + 1)});
      while (me.going()) {
        auto& [first, second] = me.pick(own);
        byte_run& held = me.one_in(2) ? first : second;
        byte_run& beside = &held == &first ? second : first;
        if (t.racy()) reach_into_neighbour(rt, me, held, beside);
        for (std::size_t n = me.below(8); n != 0; --n) (me.one_in(2) ? held : beside).change(rt, me);

        // Nothing here conflicts with the lease, so nothing may wait for it or be refused.
        auto lease = held.real.host_write();
        beside.change(rt, me);
        const update change = update::mix(me.any());
        apply(host{}, change, lease);
        held.predict(change);
        beside.verify(t);
        lease.release();
        held.verify(t);
      }
      for (const auto& pair : own) {
        for (const byte_run& each : pair) each.verify(t);
      }
    });
  });
}

void pages(trial& t) {
  t.on_runtime({}, [&](rig& rt) {
    const auto kind = make_paged_kind(rt, {.name = "pages", .max_size = 40});
    std::deque<modelled> caches;
    for (std::size_t i = 0; i != placement_count; ++i) {
      const std::size_t size = (1 + (page_owner::pages_each * t.threads())) * page_owner::page_size;
      caches.emplace_back(make_words(rt, "cache " + std::to_string(i), nth_placement(i), size));
      perform(rt, verb::lease, update::fill(1), caches.back().all());
    }

    t.on_threads([&](worker& me) {
      std::vector<page_owner> own;
      own.reserve(caches.size());
      for (modelled& cache : caches) own.emplace_back(t, rt, me, cache);
      while (me.going()) {
        page_owner& next = me.pick(own);
        next.step(kind);
        if (me.one_in(4)) next.use_one_page();
        if (me.one_in(32)) next.verify();
      }
    });
    for (const modelled& each : caches) each.verify(t);
  });
}

}  // namespace stress
