// Random calls on overlapping byte ranges, against a byte-by-byte model: what they see, what failures mark,
// and who waits. One thread makes all calls and keeps some leases, so every wait that conflicts is a cycle.
// inspect/deadlock_model_test.cpp has the cycles between threads.

#include <exception>
#include <map>
#include <memory>
#include <random>
#include <span>

#include "runtime/byte_model.hpp"
#include "support/support.hpp"

namespace tasuki::testing::range_model_test {
namespace {

using byte_model::call;
using byte_model::kind;
using byte_model::mode;
using byte_model::phase;
using octets = buffer<octet>;

constexpr std::size_t buffer_count = 2;
constexpr std::size_t length = 16;

/// How a job's work is given.
enum class form : std::uint8_t { body, host_job, graph, batch, batch_of_tables };

struct planned_failure : std::exception {};

struct pair_job {
  device_span<const octet> from;
  device_span<octet> to;
  octet salt;
};

struct table_job {
  device_span<const device_span<const octet>> from;
  device_span<const device_span<octet>> to;
  octet salt;
};

void mix_pair(stream s, device_span<const octet> from, device_span<octet> to, octet salt) {
  mix_octets(s, to, {}, salt);
  mix_octets(s, to, from, salt);
}

/// Gives the bytes that it found, in the model's order.
template <class Read, class Written>
std::vector<octet> work_on_host(const Read& read, const Written& written, const Written& overwritten,
                                octet salt) {
  std::vector<octet> found;
  for (const auto& each : read) found.insert(found.end(), each.begin(), each.end());
  for (const auto& each : written) found.insert(found.end(), each.begin(), each.end());
  const auto mix = [salt](const auto& to, const auto& from) {
    for (std::size_t i = 0; i != to.size(); ++i)
      to[i] = static_cast<octet>((to[i] * 3) + (from.empty() ? 0 : from[i % from.size()]) + salt);
  };
  byte_model::do_work(read, written, overwritten, mix, [salt](const auto& to) { std::ranges::fill(to, salt); });
  return found;
}

/// How often each case came up, so that the test cannot pass by never meeting one.
struct coverage {
  int passed_a_lease = 0;
  int said_busy = 0;
  int refused = 0;
  int queued_behind = 0;
  int cancelled = 0;
  int found_mark = 0;
  int bytes_compared = 0;
};

class player {
 public:
  player(unsigned seed, placement where, coverage& seen) : random_(seed), seen_(seen) {
    for (std::size_t i = 0; i != buffer_count; ++i) {
      const placement chosen = i == 0 ? where : static_cast<placement>(seed % 4);
      buffers_.push_back(rt_.make_buffer<word>(length / sizeof(word), {.placement = chosen}).as<octet>());
    }
  }

  void step() {
    if (below(12) < leases_.size()) {
      end_any_lease();
    } else if (!jobs_.empty() && below(8) == 0) {
      cancel_any_job();
    } else if (below(8) == 0) {
      clear_any_range();
    } else if (below(3) == 0) {
      take_lease(random_call(kind::lease, form::body), below(2) == 0);
    } else if (below(8) == 0) {
      copy(random_range(below(2) == 0 ? mode::read : mode::overwrite));
    } else {
      start_job();
    }
    check_jobs();
  }

  /// Lets everything run, and reads each byte alone, since a mark on one would hide its neighbours.
  void finish() {
    while (!leases_.empty()) end_any_lease();
    check_jobs();
    for (std::size_t i = 0; i != buffer_count * length; ++i) copy({{i / length, i % length, 1, mode::read}});
  }

  [[nodiscard]] std::string dump() const { return rt_.dump(); }

 private:
  struct open_job {
    job handle;
    std::shared_ptr<std::vector<octet>> found;  // for a host job
  };

  struct held_lease {
    std::size_t index;
    std::size_t which;
    std::shared_ptr<void> lease;
  };

  std::size_t below(std::size_t bound) { return random_() % bound; }

  byte_model::access random_range(mode how) {
    const std::size_t count = below(16) == 0 ? length : below(below(2) == 0 ? 3 : 7);
    return {{below(4) == 0 ? 1U : 0U, below(length - count + 1), count, how}};
  }

  call random_call(kind what, form given) {
    call made{.what = what, .salt = static_cast<octet>(random_()), .droppable = below(4) == 0};
    if (given == form::graph || given == form::batch) {
      made.accesses = {random_range(mode::read), random_range(mode::write)};
      return made;
    }
    const std::size_t modes = given == form::batch_of_tables ? 2 : 3;
    for (std::size_t n = 1 + below(3); n != 0; --n)
      made.accesses.push_back(random_range(static_cast<mode>(below(modes))));
    std::ranges::sort(made.accesses, {}, &byte_model::access::how);
    made.throws = what == kind::job && given <= form::host_job && below(16) == 0;
    return made;
  }

  [[nodiscard]] octets slice(const byte_model::range& part) const {
    return buffers_[part.buffer].slice(part.offset, part.count);
  }

  [[nodiscard]] std::vector<octets> slices(const call& made, mode how) const {
    std::vector<octets> found;
    for (const byte_model::access& each : made.accesses) {
      if (each.how == how) found.push_back(slice(each));
    }
    return found;
  }

  auto request_for(const call& made) {
    return rt_.with(reads(slices(made, mode::read)), writes(slices(made, mode::write)),
                    overwrites(slices(made, mode::overwrite)));
  }

  void compare(std::size_t index, std::span<const octet> found) {
    const auto expected = model_.found_by(index).bytes;
    ASSERT_EQ(found.size(), expected.size());
    for (std::size_t i = 0; i != found.size(); ++i) {
      if (!expected[i]) continue;
      ++seen_.bytes_compared;
      EXPECT_EQ(found[i], *expected[i]) << "byte " << i << " of what call " << index << " found";
    }
  }

  /// What a call that has had its turn must give.
  errc outcome_of(std::size_t index) {
    if (!model_.found_by(index).marked) return model_[index].throws ? errc::job_failed : errc{};
    ++seen_.found_mark;
    return errc::dependency_failed;
  }

  /// For a verb that is not queued. Checks how `attempt` ends, and gives the call's place unless it was refused
  /// for a conflict.
  std::optional<std::size_t> wait_or_try(const call& made, bool tries, const std::function<void()>& attempt) {
    const auto outcome = [&] {
      try {
        return code_of(attempt);
      } catch (const planned_failure&) {
        return errc::job_failed;
      }
    };
    if (model_.would_wait(made)) {
      ++(tries ? seen_.said_busy : seen_.refused);
      EXPECT_EQ(outcome(), tries ? errc::busy : errc::would_deadlock);
      return std::nullopt;
    }
    if (!leases_.empty()) ++seen_.passed_a_lease;
    const std::size_t index = model_.add(made);
    errc code = outcome();
    // It has started a copy, and says `busy` until that has ended.
    if (code == errc::busy && made.what == kind::lease) {
      EXPECT_TRUE(eventually([&] { return (code = outcome()) != errc::busy; }));
    }
    EXPECT_EQ(code, outcome_of(index)) << "call " << index;
    if (code == errc{}) return index;
    if (made.what == kind::lease) model_.forget_last();
    return std::nullopt;
  }

  void take_lease(const call& made, bool tries) {
    const auto request = request_for(made);
    decltype(request.lease()) taken;
    const auto index =
        wait_or_try(made, tries, [&] { taken = tries ? request.try_lease().value() : request.lease(); });
    if (!index) return;
    auto& [read, written, overwritten] = taken;
    compare(*index, work_on_host(read, written, overwritten, made.salt));
    std::size_t which = 0;
    const auto keep = [&]<class Lease>(std::vector<Lease>& some) {
      for (Lease& each : some) leases_.push_back({*index, which++, std::make_shared<Lease>(std::move(each))});
    };
    keep(read);
    keep(written);
    keep(overwritten);
  }

  void end_any_lease() {
    std::swap(leases_[below(leases_.size())], leases_.back());
    held_lease ending = std::move(leases_.back());
    leases_.pop_back();
    const bool unwinds = below(16) == 0;
    model_.end_lease(ending.index, ending.which, unwinds);
    try {
      const std::shared_ptr<void> in_scope = std::move(ending.lease);
      if (unwinds) throw planned_failure();
    } catch (const planned_failure&) {  // NOLINT(bugprone-empty-catch): it was thrown to end the lease
    }
  }

  void copy(const byte_model::access& part) {
    const call made{.what = kind::lease, .accesses = {part}, .salt = static_cast<octet>(random_())};
    std::vector<octet> bytes(part.count, made.salt);
    const auto index = wait_or_try(made, false, [&] {
      if (part.how == mode::read) return rt_.with(reads(slice(part))).copy_to(bytes);
      rt_.with(overwrites(slice(part))).copy_from(bytes);
    });
    if (!index) return;
    if (part.how == mode::read) compare(*index, bytes);
    model_.end_lease(*index, 0, false);
  }

  void clear_any_range() {
    const call made{.what = kind::clear_error, .accesses = {random_range(mode::write)}};
    slice(made.accesses.front()).clear_error();
    model_.add(made);
  }

  template <class Request, class Body>
  void launch_or_submit(const call& made, Request request, const Body& body) {
    if (made.droppable) request.droppable();
    const bool tries = below(2) == 0;
    if (below(2) == 0)
      return queued(made, {tries ? request.try_submit(body).value() : request.submit(body), nullptr});
    job started;
    const auto index = wait_or_try(
        made, tries, [&] { started = tries ? request.try_launch(body).value() : request.launch(body); });
    if (index) jobs_[*index] = {started, nullptr};
  }

  void queued(const call& made, open_job started) {
    if (model_.would_wait(made)) ++seen_.queued_behind;
    jobs_[model_.add(made)] = std::move(started);
  }

  void start_job() {
    const auto given = static_cast<form>(below(3) == 0 ? 0 : below(5));
    const call made = random_call(kind::job, given);
    const octet salt = made.salt;
    const bool throws = made.throws;
    const auto on_pair = [&] {
      return rt_.with(reads(slice(made.accesses[0])), writes(slice(made.accesses[1])));
    };
    switch (given) {
      case form::body:
        return launch_or_submit(made, request_for(made), [=](stream s, const auto&... spans) {
          if (throws) throw planned_failure();
          byte_model::do_work(
              spans..., [=](auto to, auto from) { mix_octets(s, to, from, salt); },
              [=](auto to) { fill_octets(s, to, salt); });
        });
      case form::host_job: {
        auto request = request_for(made);
        if (made.droppable) request.droppable();
        const auto found = std::make_shared<std::vector<octet>>();
        const auto work = [=](const auto&... spans) {
          if (throws) throw planned_failure();
          *found = work_on_host(spans..., salt);
        };
        return queued(made, {request.on_host(work), found});
      }
      case form::graph:
        return launch_or_submit(made, on_pair(), replayed_(salt));
      case form::batch:
        return launch_or_submit(made, on_pair(), pairs_(salt));
      case form::batch_of_tables:
        return launch_or_submit(
            made, rt_.with(reads(slices(made, mode::read)), writes(slices(made, mode::write))), tables_(salt));
    }
  }

  void cancel_any_job() {
    const auto chosen = std::next(jobs_.begin(), static_cast<std::ptrdiff_t>(below(jobs_.size())));
    ++seen_.cancelled;
    EXPECT_TRUE(chosen->second.handle.cancel());
    model_.cancel(chosen->first);
  }

  /// Waits for the jobs that the model lets run. No other may have ended, and waiting for one is a deadlock.
  void check_jobs() {
    std::erase_if(jobs_, [&](const auto& each) {
      const auto& [index, started] = each;
      if (model_[index].now == phase::waiting) return false;
      const errc code = code_of([&] { each.second.handle.wait(); });
      EXPECT_EQ(code, model_[index].now == phase::cancelled ? errc::cancelled : outcome_of(index))
          << "call " << index;
      if (code == errc{} && started.found) compare(index, *started.found);
      return true;
    });
    for (const auto& each : jobs_) {
      EXPECT_FALSE(each.second.handle.done()) << "call " << each.first;
      if (below(16) != 0) continue;
      EXPECT_EQ(code_of([&] { each.second.handle.wait(); }), errc::would_deadlock);
    }
  }

  std::mt19937 random_;
  coverage& seen_;
  byte_model::history model_{buffer_count, length};
  test_runtime rt_{{.max_streams = 4, .spin = 20us}};
  graph<void(stream, device_span<const octet>, device_span<octet>, octet)> replayed_{rt_, mix_pair};
  batch_kind<pair_job> pairs_{rt_, [](stream s, batch<pair_job> jobs) {
                                for (const auto& [from, to, salt] : jobs) mix_pair(s, from, to, salt);
                              }};
  batch_kind<table_job> tables_{rt_, [](stream s, batch<table_job> jobs) {
                                  for (const auto& [from, to, salt] : jobs) mix_octet_tables(s, to, from, salt);
                                }};
  std::vector<octets> buffers_;
  std::map<std::size_t, open_job> jobs_;  // by call; between steps, only those that wait
  std::vector<held_lease> leases_;
};

class random_ranges : public ::testing::TestWithParam<placement> {};

TEST_P(random_ranges, agree_with_a_model_of_each_byte) {
  coverage seen;
  for (unsigned seed = 0; seed != 24; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    player program((seed * 5) + static_cast<unsigned>(GetParam()), GetParam(), seen);
    for (int i = 0; i != 120; ++i) {
      program.step();
      ASSERT_FALSE(HasFailure()) << "in step " << i << '\n' << program.dump();
    }
    program.finish();
    ASSERT_FALSE(HasFailure());
  }
  for (const int count :
       {seen.passed_a_lease, seen.said_busy, seen.refused, seen.queued_behind, seen.cancelled, seen.found_mark})
    EXPECT_GT(count, 50);
  EXPECT_GT(seen.bytes_compared, 1000);
}

INSTANTIATE_TEST_SUITE_P(placements, random_ranges, all_placements(), placement_name);

}  // namespace
}  // namespace tasuki::testing::range_model_test
