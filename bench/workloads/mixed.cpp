#include <array>
#include <tasuki/tasuki.hpp>
#include <vector>

#include "gpu/plain_cuda.hpp"
#include "workloads/mixed_ledger.hpp"
#include "workloads/workload.hpp"

namespace bench {
namespace {

struct tasuki_cells {
  tasuki_cells() {
    for (auto& each : buffers) each = rt.make_buffer<cell>(1);
    // Device copies are made on first use, which must not fall into a round.
    rt.with(tasuki::writes(buffers)).launch([](tasuki::stream, const auto&) {}).wait();
  }

  mixed_ledger ledger;
  tasuki::runtime rt;
  std::array<tasuki::buffer<cell>, cell_count> buffers;
};

class tasuki_mixer : public mixed_client {
 public:
  tasuki_mixer(tasuki_cells& cells, unsigned thread) : mixed_client(cells.ledger, thread), cells_(cells) {}

  void finish() override {
    for (const tasuki::job& each : last_writes_) {
      if (each) each.wait();
    }
  }

 private:
  void enqueue(const mixed_job& job) override {
    const auto& buffers = cells_.buffers;
    last_writes_[job.target] = cells_.rt
                                   .with(tasuki::reads(buffers[job.first]), tasuki::reads(buffers[job.second]),
                                         tasuki::writes(buffers[job.target]))
                                   .launch([&](tasuki::stream s, auto first, auto second, auto target) {
                                     launch_mix(s, first.data(), second.data(), target.data(), job.terms);
                                   });
  }

  cell read_cell(std::size_t index) override { return cells_.buffers[index].host_read()[0]; }

  tasuki_cells& cells_;
  std::array<tasuki::job, cell_count> last_writes_;  // only jobs on one buffer are sure to end in order
};

struct hand_cells {
  hand_cells() {
    while (buffers.size() != cell_count) buffers.push_back(make_device<cell>());
  }

  mixed_ledger ledger;
  plain_stream stream;
  std::vector<cuda_memory<cell>> buffers;
};

/// The driver orders the launches on the one stream, so the threads need no lock and no events.
class hand_mixer : public mixed_client {
 public:
  hand_mixer(hand_cells& cells, unsigned thread) : mixed_client(cells.ledger, thread), cells_(cells) {}

  void finish() override { cells_.stream.drain(); }

 private:
  void enqueue(const mixed_job& job) override {
    const auto& buffers = cells_.buffers;
    launch_mix(cells_.stream.get(), buffers[job.first].get(), buffers[job.second].get(),
               buffers[job.target].get(), job.terms);
  }

  cell read_cell(std::size_t index) override { return download(cells_.buffers[index].get()); }

  hand_cells& cells_;
};

}  // namespace

workload mixed_workload() {
  return {.name = "mixed",
          .summary = "reads 2 and writes 1 of 64 shared buffers at random, open loop",
          .latencies = sampling::sparse,
          .targets = {{1, 0.72}, {8, 2.0}, {.threads = 64, .floor = 1.2, .aim_cpu_us = 34.0}},
          .close_on_one_thread = true,
          .with_tasuki = team_of<tasuki_cells, tasuki_mixer>(),
          .by_hand = team_of<hand_cells, hand_mixer>()};
}

}  // namespace bench
