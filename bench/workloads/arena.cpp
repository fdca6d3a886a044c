// Each thread works on its own slice of one buffer. The slices are adjacent.

#include <array>
#include <chrono>

#include "workloads/chain.hpp"
#include "workloads/workload.hpp"

namespace bench {
namespace {

/// Whatever the number of threads, so that a lone thread's slice is not the whole buffer.
constexpr unsigned arena_slices = 1024;

constexpr unsigned slow_slice_words = 256;
constexpr std::chrono::microseconds slow_kernel_time{200};

template <std::size_t SliceWords>
struct tasuki_arena {
  [[nodiscard]] tasuki::buffer<word> slice_for(unsigned thread) const {
    return whole.slice(thread * SliceWords, SliceWords);
  }

  tasuki::runtime rt;
  tasuki::buffer<word> whole = rt.make_buffer<word>(arena_slices * SliceWords);
};

class tasuki_tiny_tenant : public tasuki_chain {
 public:
  tasuki_tiny_tenant(tasuki_arena<1>& arena, unsigned thread)
      : tasuki_chain(arena.rt, thread, arena.slice_for(thread)) {}
};

class tasuki_slow_tenant : public tasuki_chain {
 public:
  tasuki_slow_tenant(tasuki_arena<slow_slice_words>& arena, unsigned thread)
      : tasuki_chain(arena.rt, thread, arena.slice_for(thread)) {}

  void run_job() override {
    last_ = rt_.with(tasuki::writes(state_)).launch([&](tasuki::stream s, auto slice) {
      launch_slow_fold(s, slice.data(), slow_slice_words, chain_.next(), slow_kernel_time);
    });
  }
};

using slow_slice = std::array<word, slow_slice_words>;

struct hand_arena {
  cuda_memory<slow_slice> slices = make_device<slow_slice>(arena_slices);
};

class hand_slow_tenant : public client {
 public:
  hand_slow_tenant(const hand_arena& arena, unsigned thread)
      : slice_(arena.slices.get() + thread), chain_(thread) {}

  void run_job() override {
    launch_slow_fold(stream_.get(), reinterpret_cast<word*>(slice_), slow_slice_words, chain_.next(),
                     slow_kernel_time);
  }
  void finish() override { stream_.drain(); }
  void verify() override {
    for (const word found : download(slice_)) chain_.verify(found);
  }

 private:
  plain_stream stream_;
  slow_slice* slice_;
  chain chain_;
};

}  // namespace

workload arena_workload() {
  return {.name = "arena",
          .summary = "a 200 us kernel of one block on the thread's own slice of one buffer, open loop",
          .latencies = sampling::sparse,
          .targets = {{8, 0.9, 1.0}},
          .max_threads = arena_slices,
          .with_tasuki = team_of<tasuki_arena<slow_slice_words>, tasuki_slow_tenant>(),
          .by_hand = team_of<hand_arena, hand_slow_tenant>()};
}

workload arena_tiny_workload() {
  return {.name = "arena_tiny",
          .summary = "private, on the thread's own slice of one buffer",
          .latencies = sampling::sparse,
          .targets = {{1, 0.6, 0.9}, {8, 0.6, 0.9}, {64, 0.6, 0.9}},
          .max_threads = arena_slices,
          .with_tasuki = team_of<tasuki_arena<1>, tasuki_tiny_tenant>(),
          .by_hand = team_of<nothing, hand_chain>()};
}

}  // namespace bench
