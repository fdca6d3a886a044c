// Random programs, against a model that keeps every edge and searches for paths.

#include <random>
#include <set>

#include "recorder.hpp"

namespace tasuki::race::testing::model_test {
namespace {

constexpr std::size_t stream_count = 6;
constexpr std::size_t event_count = 3;
constexpr handle awaited = 100;

stream_kind kind_of(std::size_t stream) {
  if (stream == 0) return stream_kind::legacy;
  return stream < 3 ? stream_kind::blocking : stream_kind::non_blocking;
}

class trial {
 public:
  explicit trial(unsigned seed) : random_(seed) {
    for (std::size_t each = 0; each != stream_count; ++each) make_stream(each);
  }

  void step() {
    const std::size_t stream = below(stream_count);
    const std::size_t event = below(event_count);
    timelines& order = real_.checker.order();
    switch (below(16)) {
      case 0:
      case 1:
        events_[event] = enqueue(stream);
        return order.record(event, stream);
      case 2:
      case 3:
        if (const std::size_t waits = enqueue(stream); events_.contains(event))
          nodes_[waits].after.push_back(events_[event]);
        return order.wait(stream, event);
      case 4:
        order.mark_stream(awaited, stream);
        return host_waits(ahead_of(stream));
      case 5:
        order.mark_event(awaited, handle{event});
        return host_waits(events_.contains(event) ? std::vector{events_[event]} : std::vector<std::size_t>());
      case 6:
        return below(4) == 0 ? wait_for_device() : void();
      case 7:
        if (stream != 0) make_stream(stream);
        return;
      case 8:
        return touch_on_host();
      case 9:
        return use_flag(stream);
      case 10:
        return describe_one();
      default:
        begin(stream, work_kind::kernel, any_bytes(), any_bytes());
        if (below(3) != 0) describe(nodes_.size() - 1);
    }
  }

  /// Gives how many races there were.
  std::size_t finish() {
    while (!pending_.empty()) describe(*pending_.begin());
    wait_for_device();
    EXPECT_TRUE(real_.guards.empty());
    EXPECT_EQ(real_.checker.bytes_kept(), 0U);

    std::set<std::pair<std::size_t, std::size_t>> expected;
    for (std::size_t second = 0; second != nodes_.size(); ++second) {
      for (std::size_t first = 0; first != second; ++first) {
        const bool is_seen = nodes_[first].work && (nodes_[second].work || trapped_.contains({first, second}));
        if (is_seen && conflict(first, second)) expected.emplace(first, second);
      }
    }
    std::set<std::pair<std::size_t, std::size_t>> found;
    for (const finding& each : real_.findings)
      EXPECT_TRUE(found.emplace(std::stoul(each.first.by->name), std::stoul(each.second->by->name)).second);
    EXPECT_EQ(found, expected);
    return expected.size();
  }

 private:
  using addresses = std::set<std::size_t>;

  struct node {
    std::vector<std::size_t> after{};
    addresses reads{};
    addresses writes{};
    operation_ptr work{};
    std::size_t flag = 0;
    bool is_guarded = false;
  };

  std::size_t below(std::size_t count) { return random_() % count; }

  /// Near where the device's memory meets the host's, and at times only every other byte.
  addresses any_bytes() {
    addresses all;
    const std::size_t first = recorder::pinned_memory.begin - 300 + below(600);
    for (std::size_t i = 0, count = below(3) * below(40), stride = 1 + below(2); i != count; ++i)
      all.insert(first + (i * stride));
    return all;
  }

  static byte_set set_of(const addresses& all) {
    byte_set::builder made;
    for (const std::size_t each : all) made.add({each, each + 1});
    return made.finish();
  }

  static bool meet(const addresses& one, const addresses& other) {
    return std::ranges::any_of(one, [&](std::size_t each) { return other.contains(each); });
  }

  [[nodiscard]] bool follows(std::size_t later, std::size_t earlier) const {
    std::vector<bool> seen(nodes_.size());
    for (std::vector<std::size_t> open{later}; !open.empty();) {
      const std::size_t at = open.back();
      open.pop_back();
      if (at == earlier) return true;
      if (!seen[at]) open.insert(open.end(), nodes_[at].after.begin(), nodes_[at].after.end());
      seen[at] = true;
    }
    return false;
  }

  [[nodiscard]] bool conflict(std::size_t first, std::size_t second) const {
    const node& one = nodes_[first];
    const node& other = nodes_[second];
    return (meet(one.writes, other.writes) || meet(one.writes, other.reads) || meet(one.reads, other.writes)) &&
           !follows(second, first) && !follows(first, second);
  }

  std::size_t add(std::vector<std::size_t> after) {
    nodes_.push_back({std::move(after)});
    return nodes_.size() - 1;
  }

  void make_stream(std::size_t stream) {
    if (last_.contains(stream)) ended_.emplace_back(kind_of(stream), last_[stream]);
    last_[stream] = add({});
    real_.checker.order().add_stream(stream, {kind_of(stream), 1});
  }

  [[nodiscard]] std::vector<std::size_t> ahead_of(std::size_t stream) const {
    std::vector all{last_.at(stream), host_};
    if (kind_of(stream) == stream_kind::blocking) all.push_back(last_.at(0));
    if (stream != 0) return all;
    all.insert(all.end(), {last_.at(1), last_.at(2)});
    for (const auto& [kind, last] : ended_) {
      if (kind == stream_kind::blocking) all.push_back(last);
    }
    return all;
  }

  std::size_t enqueue(std::size_t stream) { return last_[stream] = add(ahead_of(stream)); }

  void host_waits(std::vector<std::size_t> for_these) {
    for_these.push_back(host_);
    host_ = add(std::move(for_these));
    real_.checker.order().host_waits(awaited);
    real_.checker.order().end_event(awaited);
    real_.checker.settle();
  }

  void wait_for_device() {
    std::vector<std::size_t> all;
    all.reserve(last_.size() + ended_.size());
    for (const auto& [stream, last] : last_) all.push_back(last);
    for (const auto& [kind, last] : ended_) all.push_back(last);
    real_.checker.order().mark_context(awaited, 1);
    host_waits(all);
  }

  std::size_t begin(std::size_t stream, work_kind kind, addresses reads, addresses writes) {
    const std::size_t made = enqueue(stream);
    nodes_[made].reads = std::move(reads);
    nodes_[made].writes = std::move(writes);
    nodes_[made].work = real_.checker.begin(stream, recorder::named(std::to_string(made), kind));
    pending_.insert(made);
    return made;
  }

  /// Each flag has one write and one wait, in either order. The wait stays pending for a while.
  void use_flag(std::size_t stream) {
    const std::size_t flag = recorder::device_memory.begin + (4 * (flag_uses_ / 2));
    const bool writes = flag_uses_++ % 2 == 0 ? below(2) == 0 : !writers_.contains(flag);
    const std::size_t made = begin(stream, writes ? work_kind::value_write : work_kind::value_wait, {}, {});
    nodes_[made].flag = flag;
    if (!writes) return;
    writers_[flag] = made;
    describe(made);
  }

  void describe_one() {
    if (!pending_.empty()) describe(*std::next(pending_.begin(), static_cast<long>(below(pending_.size()))));
  }

  void describe(std::size_t index) {
    node& own = nodes_[index];
    footprint touched{set_of(own.reads), set_of(own.writes)};
    if (own.work->by->kind == work_kind::value_write) touched.flag_writes = set_of({own.flag});
    if (own.work->by->kind == work_kind::value_wait) {
      touched.flag_reads = set_of({own.flag});
      if (writers_.contains(own.flag) && !follows(writers_[own.flag], index))
        own.after.push_back(writers_[own.flag]);
    }
    own.is_guarded = true;
    pending_.erase(index);
    real_.checker.describe(own.work, std::move(touched));
  }

  /// The analysis hears only of what its guards would trap.
  void touch_on_host() {
    const std::size_t address = recorder::pinned_memory.begin + below(300);
    const bool writes = below(2) == 0;
    host_ = add({host_});
    (writes ? nodes_[host_].writes : nodes_[host_].reads) = {address};
    for (std::size_t each = 0; each != host_; ++each) {
      if (!nodes_[each].is_guarded || !conflict(each, host_)) continue;
      trapped_.emplace(each, host_);
      nodes_[each].is_guarded = false;
    }
    const auto traps = [&](const auto& guard) {
      return guard.first.contains({address, address + 1}) && (writes || guard.second);
    };
    if (std::ranges::any_of(real_.guards, traps))
      real_.checker.host_touches({address, address + 1}, writes,
                                 recorder::named(std::to_string(host_), work_kind::host_access));
  }

  std::mt19937 random_;
  recorder real_;
  std::vector<node> nodes_ = std::vector<node>(1);
  std::size_t host_ = 0;
  std::map<std::size_t, std::size_t> last_;
  std::vector<std::pair<stream_kind, std::size_t>> ended_;
  std::map<std::size_t, std::size_t> events_;
  std::set<std::size_t> pending_;
  std::size_t flag_uses_ = 0;
  std::map<std::size_t, std::size_t> writers_;
  std::set<std::pair<std::size_t, std::size_t>> trapped_;
};

TEST(race_model, finds_just_the_conflicts_that_no_path_orders) {
  std::size_t races = 0;
  for (unsigned seed = 0; seed != 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    trial program(seed);
    for (int i = 0; i != 120; ++i) program.step();
    races += program.finish();
  }
  EXPECT_GT(races, 1000U);
}

TEST(race_model, sets_of_bytes_agree_with_bits) {
  constexpr std::size_t size = 1000;
  std::mt19937 random(1);
  const auto draw = [&] {
    std::vector<bool> bits(size);
    byte_set::builder made;
    for (std::size_t parts = random() % 5; parts != 0; --parts) {
      const std::size_t begin = random() % size;
      const std::size_t end = begin + (random() % (size - begin));
      const std::size_t stride = random() % 2 == 0 ? size : 2 + (random() % 3);
      const std::size_t width = stride == size ? end - begin : 1;
      for (std::size_t at = begin; at < end; at += stride) {
        made.add({at, at + width});
        std::fill_n(bits.begin() + static_cast<long>(at), width, true);
      }
    }
    return std::pair(made.finish(), bits);
  };
  const auto expect_same = [&](const byte_set& set, auto has) {
    std::vector<std::size_t> expected;
    for (std::size_t at = 0; at != size; ++at) {
      ASSERT_EQ(set.meets(byte_set(byte_range{at, at + 1})), has(at)) << at;
      if (has(at)) expected.push_back(at);
    }
    ASSERT_EQ(set.size(), expected.size());
    ASSERT_EQ(set.extent(),
              expected.empty() ? byte_range() : (byte_range{expected.front(), expected.back() + 1}));
  };
  for (int round = 0; round != 60; ++round) {
    const auto one = draw();
    const auto other = draw();
    expect_same(one.first & other.first,
                [&](std::size_t at) -> bool { return one.second[at] && other.second[at]; });
    expect_same(one.first | other.first,
                [&](std::size_t at) -> bool { return one.second[at] || other.second[at]; });
    expect_same(one.first - other.first,
                [&](std::size_t at) -> bool { return one.second[at] && !other.second[at]; });
  }
}

}  // namespace
}  // namespace tasuki::race::testing::model_test
