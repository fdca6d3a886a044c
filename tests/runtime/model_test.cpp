// Random programs against a model that runs their calls one at a time.

#include <algorithm>
#include <mutex>
#include <random>
#include <span>

#include "support/support.hpp"

namespace tasuki::testing::model_test {
namespace {

constexpr std::size_t buffer_count = 6;
constexpr std::size_t length = 96;

struct piece {
  std::size_t buffer;
  std::size_t offset;
  std::size_t count;
};

enum class how : std::uint8_t { launch, submit, lease, on_host, lease_then, batched };

/// Reads one piece and changes another. The two may overlap.
struct step {
  how verb;
  piece from;
  piece to;
  bool overwrite;
  bool when_ready;
  priority level;
  word salt;
};

void mix_on_host(std::span<word> to, std::span<const word> from, const step& made) {
  if (made.overwrite) std::ranges::fill(to, made.salt);
  for (std::size_t i = 0; i != to.size(); ++i) {
    to[i] = (to[i] * 3) + (from.empty() ? 0 : from[i % from.size()]) + made.salt;
  }
}

step random_step(std::mt19937& random) {
  const auto below = [&](std::size_t bound) {
    return std::uniform_int_distribution<std::size_t>(0, bound - 1)(random);
  };
  const auto random_piece = [&]() -> piece {
    const std::size_t which = below(buffer_count);
    if (below(3) == 0) return {which, 0, length};
    // Coarse pieces recur, and so share staging; fine ones cut the buffer up.
    const std::size_t grain = below(2) == 0 ? 1 : 24;
    const std::size_t offset = below((length / grain) + 1) * grain;
    return {which, offset, below(((length - offset) / grain) + 1) * grain};
  };
  return {static_cast<how>(std::min<std::size_t>(below(8), 5)),
          random_piece(),
          random_piece(),
          below(3) == 0,
          below(8) == 0,
          below(8) == 0 ? priority::urgent : priority::normal,
          static_cast<word>(random())};
}

class world {
 public:
  explicit world(unsigned seed)
      : rt_({.max_pending_jobs = seed % 2 == 0 ? 8U : 1000U,
             .max_streams = 1 + (seed % 7),
             .max_jobs_per_stream = seed % 3 == 0 ? 2U : 64U,
             .spin = seed % 4 == 0 ? 0us : 100us,
             .jitter_seed = seed % 5 == 1 ? std::optional(seed) : std::nullopt}),
        model_(buffer_count, std::vector<word>(length)) {
    for (std::size_t i = 0; i != buffer_count; ++i) {
      buffers_.push_back(rt_.make_buffer<word>(length, {.placement = static_cast<placement>((i + seed) % 4)}));
    }
  }

  /// The model takes each step when its body or lease runs, if `in_call_order` is false. For steps that
  /// conflict, that is the order in which they took their places.
  void run(const step& made, bool in_call_order) {
    if (in_call_order) apply(made);
    const auto note = [this, made, in_call_order] {
      if (!in_call_order) apply(made);
    };
    const auto on_device = [made, note](stream s, const_words from, words to) {
      note();
      if (made.overwrite) fill(s, to, made.salt);
      mix(s, to, from, made.salt);
    };
    const auto on_host = [made, note](std::span<const word> from, std::span<word> to) {
      note();
      mix_on_host(to, from, made);
    };
    auto call =
        rt_.with(reads(slice(made.from)), made.overwrite ? overwrites(slice(made.to)) : writes(slice(made.to)));
    call.priority(made.level);
    if (made.when_ready) call.when_ready();
    switch (made.verb) {
      case how::launch:
        call.launch(on_device);
        break;
      case how::submit:
        call.submit(on_device);
        break;
      case how::on_host:
        call.on_host(on_host);
        break;
      case how::lease_then:
        call.lease_then([on_host](auto given) { on_host(std::get<0>(given), std::get<1>(given)); });
        break;
      case how::batched:
        call.submit(kind_(made, in_call_order));
        break;
      case how::lease: {
        const auto [from, to] = call.lease();
        on_host(from, to);
      }
    }
  }

  void compare(piece part) {
    const auto lease = slice(part).host_read();
    const std::lock_guard lock(guard_);
    const std::span<const word> expected = modelled(part);
    ASSERT_TRUE(std::ranges::equal(lease, expected)) << "buffer " << part.buffer << " from " << part.offset;
  }

  void compare_all() {
    for (std::size_t i = 0; i != buffer_count; ++i) compare({i, 0, length});
    rt_.shutdown();
    EXPECT_EQ(rt_.stats().jobs_failed, 0U);
  }

 private:
  [[nodiscard]] buffer<word> slice(piece part) const {
    return buffers_[part.buffer].slice(part.offset, part.count);
  }
  std::span<word> modelled(piece part) {
    return std::span(model_[part.buffer]).subspan(part.offset, part.count);
  }

  void apply(const step& made) {
    const std::lock_guard lock(guard_);
    mix_on_host(modelled(made.to), modelled(made.from), made);
  }

  struct batched_step {
    const_words from;
    words to;
    step made;
    bool in_model;
  };

  void launch_all(stream s, batch<batched_step> jobs) {
    for (const auto& [from, to, made, in_model] : jobs) {
      if (!in_model) apply(made);
      if (made.overwrite) fill(s, to, made.salt);
      mix(s, to, from, made.salt);
    }
  }

  test_runtime rt_;
  batch_kind<batched_step> kind_{rt_, std::bind_front(&world::launch_all, this), {.max_size = 3}};
  std::vector<buffer<word>> buffers_;
  std::mutex guard_;
  std::vector<std::vector<word>> model_;
};

void play(world& shared, unsigned seed, int steps, bool in_call_order) {
  std::mt19937 random(seed);
  for (int i = 0; i != steps && !::testing::Test::HasFailure(); ++i) {
    const step made = random_step(random);
    shared.run(made, in_call_order);
    if (made.salt % 16 == 0) shared.compare(made.from);
  }
}

class random_program : public ::testing::TestWithParam<unsigned> {};

TEST_P(random_program, from_one_thread_runs_in_the_order_of_its_calls) {
  world shared(GetParam());
  play(shared, GetParam(), 600, true);
  shared.compare_all();
}

TEST_P(random_program, from_many_threads_is_some_order_of_whole_calls) {
  world shared(GetParam());
  on_threads(6, [&](std::size_t thread) {
    play(shared, (GetParam() * 100) + static_cast<unsigned>(thread), 200, false);
  });
  shared.compare_all();
}

INSTANTIATE_TEST_SUITE_P(seed, random_program, ::testing::Range(0U, 14U));

}  // namespace
}  // namespace tasuki::testing::model_test
