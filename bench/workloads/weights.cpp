#include "workloads/chain.hpp"
#include "workloads/workload.hpp"

namespace bench {
namespace {

constexpr word weight = 0x5eed;

struct tasuki_model {
  tasuki_model() { weights.host_overwrite()[0] = weight; }

  tasuki::runtime rt;
  tasuki::buffer<word> weights = rt.make_buffer<word>(1);
};

class tasuki_reader : public tasuki_chain {
 public:
  tasuki_reader(tasuki_model& model, unsigned thread)
      : tasuki_chain(model.rt, thread), weights_(model.weights) {}

  void run_job() override {
    const word value = chain_.next(weight);
    last_ = rt_.with(tasuki::reads(weights_), tasuki::writes(state_))
                .launch([&](tasuki::stream s, auto weights, auto state) {
                  launch_fold(s, state.data(), value, weights.data());
                });
  }

 private:
  tasuki::buffer<word> weights_;
};

struct hand_model {
  hand_model() {
    check_cuda(cudaMemcpy(weights.get(), &weight, sizeof(weight), cudaMemcpyHostToDevice));
    check_cuda(cudaDeviceSynchronize());  // a copy from pageable memory may return before it has landed
  }

  cuda_memory<word> weights = make_device<word>();
};

class hand_reader : public hand_chain {
 public:
  hand_reader(const hand_model& model, unsigned thread)
      : hand_chain({}, thread), weights_(model.weights.get()) {}

  void run_job() override { launch_fold(stream_.get(), state_.get(), chain_.next(weight), weights_); }

 private:
  const word* weights_;
};

}  // namespace

workload weights_workload() {
  return {.name = "weights",
          .summary = "private, also reading one buffer that all threads share",
          .latencies = sampling::sparse,
          .targets = {{1, 0.75, 0.95}, {8, 0.8, 0.95}, {64, 0.8, 0.95}},
          .close_on_one_thread = true,
          .with_tasuki = team_of<tasuki_model, tasuki_reader>(),
          .by_hand = team_of<hand_model, hand_reader>()};
}

}  // namespace bench
