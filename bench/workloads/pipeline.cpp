#include "workloads/round_trip.hpp"
#include "workloads/workload.hpp"

namespace bench {
namespace {

void all_steps(tasuki::stream s, tasuki::device_span<const sample> in, tasuki::device_span<sample> out) {
  launch_pipeline(s, in.data(), out.data(), in.size());
}

struct replaying_service {
  tasuki::runtime rt;
  tasuki::graph<decltype(all_steps)> pipeline{rt, all_steps};
};

class replaying_requester : public client {
 public:
  replaying_requester(replaying_service& service, unsigned thread)
      : service_(service), payload_(thread, pipeline_steps) {}

  void run_job() override {
    fill(in_, payload_);
    service_.rt.with(tasuki::reads(in_), tasuki::overwrites(out_)).launch(service_.pipeline());
    check_reply(out_, payload_);
  }

 private:
  replaying_service& service_;
  tasuki::buffer<sample> in_ = service_.rt.make_buffer<sample>(request_samples);
  tasuki::buffer<sample> out_ = service_.rt.make_buffer<sample>(request_samples);
  payload payload_;
};

}  // namespace

workload pipeline_workload() {
  return {.name = "pipeline",
          .summary = "request with 16 chained kernels, replayed as a graph",
          .latencies = sampling::every_job,
          .targets = {{1, 1.7}, {8, 3.0}},
          .with_tasuki = team_of<replaying_service, replaying_requester>(),
          .by_hand = team_of<nothing, hand_requester>(request_samples, launch_pipeline, pipeline_steps)};
}

}  // namespace bench
