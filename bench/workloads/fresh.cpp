#include "workloads/round_trip.hpp"
#include "workloads/workload.hpp"

namespace bench {
namespace {

class fresh_requester : public client {
 public:
  fresh_requester(tasuki::runtime& rt, unsigned thread) : rt_(rt), payload_(thread) {}

  void run_job() override {
    const auto in = rt_.make_buffer<sample>(request_samples);
    const auto out = rt_.make_buffer<sample>(request_samples);
    round_trip(rt_, in, out, payload_);
  }

 private:
  tasuki::runtime& rt_;
  payload payload_;
};

}  // namespace

workload fresh_workload() {
  // The baseline allocates nothing, so the ratio shows all that making, zeroing and dropping buffers costs.
  return {.name = "fresh",
          .summary = "request, making both buffers each time",
          .latencies = sampling::every_job,
          .targets = {{1, 0.7, 0.9}, {8, 0.5, 0.9}},
          .with_tasuki = team_of<tasuki::runtime, fresh_requester>(),
          .by_hand = team_of<nothing, hand_requester>(request_samples)};
}

}  // namespace bench
