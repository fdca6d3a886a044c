#include <algorithm>

#include "workloads/round_trip.hpp"
#include "workloads/workload.hpp"

namespace bench {
namespace {

/// Requests go through the first half of one large buffer, and replies through the second.
class tasuki_slicer : public client {
 public:
  tasuki_slicer(tasuki::runtime& rt, unsigned thread)
      : rt_(rt), whole_(rt.make_buffer<sample>(2 * half)), payload_(thread) {
    // Both copies are made on first use, which must not fall into a round.
    std::ranges::fill(whole_.host_overwrite(), 0);
    rt.with(tasuki::reads(whole_)).launch([](tasuki::stream, auto) {}).wait();
  }

  void run_job() override {
    offset_ = (offset_ + step) % half;
    round_trip(rt_, whole_.slice(offset_, request_samples), whole_.slice(half + offset_, request_samples),
               payload_);
  }

 private:
  static constexpr std::size_t half = 128 * samples_per_mib;
  // An odd number of slices reaches every offset, and a large one keeps successive slices apart.
  static constexpr std::size_t step = 4099 * request_samples;

  tasuki::runtime& rt_;
  tasuki::buffer<sample> whole_;
  payload payload_;
  std::size_t offset_ = 0;
};

}  // namespace

workload slice_workload() {
  // The baseline is that of `request`, with no large buffer: the ratio shows all that slicing one costs.
  return {.name = "slice",
          .summary = "request, on slices at moving offsets in the thread's own 256 MiB buffer",
          .latencies = sampling::every_job,
          .targets = {{1, 0.7, 1.0}, {8, 0.8, 1.0}},
          .max_threads = 16,
          .with_tasuki = team_of<tasuki::runtime, tasuki_slicer>(),
          .by_hand = team_of<nothing, hand_requester>(request_samples)};
}

}  // namespace bench
