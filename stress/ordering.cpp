// Jobs of many threads and streams against each other.

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>
#include <tasuki/check.hpp>

#include "scenarios.hpp"
#include "work.hpp"

namespace stress {
namespace {

/// A frame on its way through the pipeline.
struct slot {
  modelled raw;
  modelled cooked;
  tasuki::device_span<const word> unsafe_cooked{};
};

/// Passes slots between threads, first in, first out. Thread-safe. It must not run empty.
class channel {
 public:
  void push(slot item) {
    const std::scoped_lock lock(mutex_);
    items_.push_back(std::move(item));
  }

  slot pop() {
    const std::scoped_lock lock(mutex_);
    slot item = std::move(items_.front());
    items_.pop_front();
    return item;
  }

 private:
  std::mutex mutex_;
  std::deque<slot> items_;
};

/// Sums all accounts in one call, which sees no transfer half done.
void audit(trial& t, rig& rt, worker& me, const std::vector<words>& all, modelled& zeros) {
  me.track(call(any_verb(me), rt.with(writes(zeros.real), reads(all)),
                [](auto where, const auto& sum, const auto& parts) {
                  for (const auto& part : parts) apply(where, update::accumulate(), sum, part);
                }));
  zeros.verify(t);
}

/// A buffer of the graph. Its mutex is held across a call, so that the model sees the library's order.
struct node {
  explicit node(words made) : data(std::move(made)) {}

  std::mutex mutex;
  modelled data;
  // By element, since only writes that overlap have an order.
  std::array<std::uint64_t, width> writes_called{};
  std::array<tally, width> writes_entered;
};

/// A call that wrote an element of a node, as the `number`th to do so.
struct graph_write {
  tasuki::job job;
  const tally* entered = nullptr;
  std::uint64_t number = 0;
};

/// One call that mixes slices of up to three nodes into a slice of another, with random options.
graph_write extend_graph(trial& t, rig& rt, worker& me, std::deque<node>& nodes, const graph_write& previous) {
  node& target = me.pick(nodes);
  std::vector<node*> sources;
  for (std::size_t n = me.below(4); n != 0; --n) {
    if (node& source = me.pick(nodes); &source != &target) sources.push_back(&source);
  }

  std::vector<node*> involved = sources;
  involved.push_back(&target);
  std::ranges::sort(involved);
  involved.erase(std::ranges::unique(involved).begin(), involved.end());
  std::vector<std::unique_lock<std::mutex>> locks;
  locks.reserve(involved.size());
  for (node* each : involved) locks.emplace_back(each->mutex);

  const std::size_t count = me.one_in(2) ? width : 1 + me.below(width);
  const std::size_t offset = me.below(width - count + 1);
  const modelled_range to = target.data.slice(offset, count);
  const update first = me.sometimes_late(me.one_in(16) ? update::fill(me.any()) : update::mix(me.any()));
  predict(first, to.model);
  std::vector<words> from;
  for (node* source : sources) {
    const modelled_range part = source->data.any_slice(me, count);
    predict(update::mix(0), to.model, part.model);
    from.push_back(part.real);
  }

  auto request = rt.with(first.keep == 0 ? overwrites(to.real) : writes(to.real), reads(from));
  const graph_write earlier = previous.job && me.one_in(4) ? previous : graph_write{};
  if (earlier.job) request.after(earlier.job);
  if (me.one_in(8)) request.priority(tasuki::priority::urgent);
  if (me.one_in(16)) request.when_ready();

  std::vector<std::uint64_t> numbers(count);
  for (std::size_t i = 0; i != count; ++i) numbers[i] = ++target.writes_called.at(offset + i);
  const std::span<tally> entered = std::span(target.writes_entered).subspan(offset, count);
  const auto work = [&t, entered, numbers, first, before = earlier.entered, awaited = earlier.number](
                        auto where, const auto& out, const auto& parts) {
    t.expect(before == nullptr || before->total() >= awaited, "a job passed its .after job");
    for (std::size_t i = 0; i != entered.size(); ++i) {
      entered[i].add();
      t.expect_equal(entered[i].total(), numbers[i], "a body's place among the writes of an element");
    }
    apply(where, first, out);
    for (const auto& part : parts) apply(where, update::mix(0), out, part);
  };
  graph_write made{call(any_verb(me), request, work), entered.data(), numbers.front()};
  // An overwrite would otherwise wipe out the evidence of an earlier fault.
  if (me.one_in(16)) target.data.verify(t);
  return made;
}

}  // namespace

void pipeline(trial& t) {
  t.on_runtime({}, [&](rig& rt) {
    // A thread holds one slot at a time and fills one before it takes one, so neither channel runs empty.
    constexpr std::size_t backlog = 2;
    channel empty;
    channel full;
    std::vector<words> kept_alive;
    for (std::size_t i = 0; i != backlog + t.threads(); ++i) {
      slot made{modelled(make_words(rt, "raw", nth_placement(i))),
                modelled(make_words(rt, "cooked", nth_placement(i + 2)))};
      if (t.racy()) made.unsafe_cooked = unsafe_device_span(rt, kept_alive.emplace_back(made.cooked.real));
      (i < backlog ? full : empty).push(std::move(made));
    }

    t.on_threads([&](worker& me) {
      modelled sum(make_words(rt, "sum", nth_placement(me.index())));
      while (me.going()) {
        slot next = empty.pop();
        me.track(perform(rt, any_verb(me), update::fill(me.any()), next.raw.all()));
        me.track(perform(rt, device_verb(me), me.sometimes_late(update::mix(me.any())), next.cooked.all(),
                         next.raw.all()));
        full.push(std::move(next));

        slot ready = full.pop();
        const update consume = me.sometimes_late(update::mix(0));
        if (t.racy()) {
          me.track(rt.with(writes(sum.real)).submit([consume, from = ready.unsafe_cooked](auto s, auto to) {
            tasuki::check::touches(from);
            apply(s, consume, to, from);
          }));
        } else {
          me.track(perform(rt, any_verb(me), consume, sum.all(), ready.cooked.all()));
        }
        empty.push(std::move(ready));
        if (me.one_in(64)) sum.verify(t);
      }
      sum.verify(t);
    });
  });
}

void transfers(trial& t) {
  t.on_runtime({}, [&](rig& rt) {
    std::vector<account> accounts = make_accounts(rt, "account", 8 + (t.threads() / 4));
    std::vector<words> all;
    std::vector<tasuki::device_span<word>> unsafe_spans;
    for (const account& each : accounts) {
      all.push_back(each.real);
      if (t.racy()) unsafe_spans.push_back(unsafe_device_span(rt, each.real));
    }

    t.on_threads([&](worker& me) {
      modelled zeros(make_words(rt, "the sum of all accounts", nth_placement(me.index())));
      while (me.going()) {
        const std::size_t from = me.below(all.size());
        const std::size_t to = me.below(all.size());
        const word amount = me.any();
        const auto move = [debit = update::add(-amount), credit = me.sometimes_late(update::add(amount))](
                              auto where, const auto& payer, const auto& payee) {
          apply(where, debit, payer);
          apply(where, credit, payee);
        };

        if (t.racy() && me.one_in(2)) {
          me.track(rt.with(writes(all[from])).submit([move, payee = unsafe_spans[to]](auto s, auto payer) {
            tasuki::check::touches(payee);
            move(s, payer, payee);
          }));
        } else {
          me.track(call(any_verb(me), rt.with(writes(all[from]), writes(all[to])), move));
        }
        accounts[from].booked.add(0 - amount);
        accounts[to].booked.add(amount);
        if (me.one_in(16 * all.size())) audit(t, rt, me, all, zeros);
      }
      if (me.index() == 0) audit(t, rt, me, all, zeros);
    });
    verify(t, accounts);
  });
}

void graphs(trial& t) {
  t.on_runtime({}, [&](rig& rt) {
    std::deque<node> nodes;
    for (std::size_t i = 0; i != 8 + (2 * t.threads()); ++i) {
      nodes.emplace_back(make_words(rt, "node " + std::to_string(i), nth_placement(i)));
    }
    t.on_threads([&](worker& me) {
      for (graph_write last; me.going(); me.track(last.job)) last = extend_graph(t, rt, me, nodes, last);
    });
    for (const node& each : nodes) each.data.verify(t);
  });
}

}  // namespace stress
