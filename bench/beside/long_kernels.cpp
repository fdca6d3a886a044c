// Kernels whose blocks leave no multiprocessor free, so that even a high-priority kernel waits for one to end.

#include <chrono>

#include "beside/filling_kernel.hpp"
#include "beside/scenario.hpp"

namespace bench {
namespace {

constexpr std::chrono::milliseconds long_block_time{2};
constexpr unsigned waves_per_kernel = 16;
constexpr unsigned reserved_multiprocessors = 8;
/// Enqueued together, so that the GPU is seldom left waiting for the host.
constexpr unsigned kernels_per_step = 4;

class tasuki_long_kernels : public load {
 public:
  explicit tasuki_long_kernels(tasuki::runtime& rt) : rt_(rt), blocks_run_(rt.make_buffer<word>(1)) {
    launch_one().wait();
  }

  double step() override {
    tasuki::job last;
    for (unsigned i = 0; i != kernels_per_step; ++i) last = launch_one();
    last.wait();
    return kernels_per_step;
  }

  void finish() override {
    const auto blocks_run = blocks_run_.host_read();
    kernel_.verify(blocks_run[0], launches_);
  }

 private:
  tasuki::job launch_one() {
    ++launches_;
    return rt_.with(tasuki::writes(blocks_run_)).launch([&](tasuki::stream s, auto blocks_run) {
      kernel_.launch(s, blocks_run.data());
    });
  }

  tasuki::runtime& rt_;
  filling_kernel kernel_{waves_per_kernel, long_block_time};
  tasuki::buffer<word> blocks_run_;
  word launches_ = 0;
};

class naive_long_kernels : public load {
 public:
  naive_long_kernels() { run(1); }

  double step() override {
    run(kernels_per_step);
    return kernels_per_step;
  }

  void finish() override { kernel_.verify(download(blocks_run_.get()), launches_); }

 private:
  void run(unsigned kernels) {
    for (unsigned i = 0; i != kernels; ++i) kernel_.launch(stream_.get(), blocks_run_.get());
    launches_ += kernels;
    stream_.drain();
  }

  filling_kernel kernel_{waves_per_kernel, long_block_time};
  plain_stream stream_;
  cuda_memory<word> blocks_run_ = make_device<word>();
  word launches_ = 0;
};

}  // namespace

beside_workload beside_kernels_workload() {
  return {.name = "beside_kernels",
          .summary = "kernels that fill the GPU with blocks of 2 ms; 8 multiprocessors are reserved",
          .scenarios = {{.load_name = "kernels",
                         .unit = "kernels",
                         .floor = {.p99_us = 100, .load_ratio = 0.85},
                         .settings = {.urgent_multiprocessors = reserved_multiprocessors},
                         .with_tasuki = load_of<tasuki_long_kernels>,
                         .naive = load_of<naive_long_kernels>}}};
}

}  // namespace bench
