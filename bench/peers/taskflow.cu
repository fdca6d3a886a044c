#include <taskflow/cuda/cudaflow.hpp>

#include "peers/peers.hpp"
#include "workloads/round_trip.hpp"

namespace bench {
namespace {

/// One graph per thread, built once, with the copies in it.
class taskflow_requester : public client {
 public:
  taskflow_requester(nothing /*shared*/, unsigned thread) : payload_(thread, pipeline_steps) {}

  void run_job() override {
    payload_.fill_next({host_in_.get(), request_samples});
    stream_.run(executable_).synchronize();
    payload_.verify({host_out_.get(), request_samples});
  }

 private:
  tf::cudaGraph build() const {
    tf::cudaGraph graph;
    tf::cudaTask last = graph.copy(device_in_.get(), host_in_.get(), request_samples);
    for (unsigned step = 0; step != pipeline_steps; ++step) {
      const sample* const from = step == 0 ? device_in_.get() : device_out_.get();
      tf::cudaTask next = graph.kernel(request_samples / transform_block, transform_block, 0,
                                       transform_symbol(), from, device_out_.get(), request_samples);
      last.precede(next);
      last = next;
    }
    graph.copy(host_out_.get(), device_out_.get(), request_samples).succeed(last);
    return graph;
  }

  payload payload_;
  cuda_memory<sample> host_in_ = make_pinned<sample>(request_samples);
  cuda_memory<sample> host_out_ = make_pinned<sample>(request_samples);
  cuda_memory<sample> device_in_ = make_device<sample>(request_samples);
  cuda_memory<sample> device_out_ = make_device<sample>(request_samples);
  tf::cudaGraph graph_ = build();
  tf::cudaGraphExec executable_{graph_};
  tf::cudaStream stream_;
};

}  // namespace

void add_taskflow(workload& work) {
  if (work.name != "pipeline") return;
  work.peers.push_back({"taskflow", team_of<nothing, taskflow_requester>(), {{1, 0.8}, {8, 1.0}}});
}

}  // namespace bench
