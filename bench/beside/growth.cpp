// Each step takes new pinned and device memory from the driver, tries it, and gives it back.

#include <chrono>
#include <cstddef>
#include <span>
#include <thread>

#include "beside/scenario.hpp"

namespace bench {
namespace {

constexpr std::size_t growth_samples = 2048 * samples_per_mib;  // on each side
constexpr std::size_t growth_bytes = growth_samples * sizeof(sample);
constexpr double gib_per_step = 2.0 * growth_bytes / (1U << 30U);

/// The offsets of the places that are tried, each the size of a request: the end of every 64 MiB. To move all
/// of the bytes would measure copies instead.
template <class Visit>
void for_each_spot(const Visit& visit) {
  constexpr std::size_t distance = 64 * samples_per_mib;
  for (std::size_t end = distance; end <= growth_samples; end += distance) visit(end - request_samples);
}

/// Transforms a spot from the pinned memory into the device's, and back.
void launch_there_and_back(cudaStream_t stream, sample* pinned, sample* device) {
  launch_transform(stream, pinned, device, request_samples);
  launch_transform(stream, device, pinned, request_samples);
}

class tasuki_growth : public load {
 public:
  explicit tasuki_growth(tasuki::runtime& rt) : rt_(rt) {}

  double step() override {
    grow();
    shrink();
    return gib_per_step;
  }

 private:
  void grow() {
    const auto pinned = rt_.make_buffer<sample>(growth_samples, {.placement = tasuki::placement::mapped});
    const auto device = rt_.make_buffer<sample>(growth_samples, {.placement = tasuki::placement::device});
    for_each_spot([&](std::size_t offset) {
      const auto spot = pinned.slice(offset, request_samples);
      fill(spot, payload_);
      rt_.with(tasuki::writes(spot), tasuki::overwrites(device.slice(offset, request_samples)))
          .launch([](tasuki::stream s, auto x, auto y) { launch_there_and_back(s, x.data(), y.data()); })
          .wait();
      check_reply(spot, payload_);
    });
    const tasuki::statistics now = rt_.stats();
    if (now.pinned.pooled < growth_bytes || now.device.pooled < growth_bytes)
      throw wrong_result("the pools did not grow by the size of their buffers");
  }

  /// The thread that ended the last job may still be letting go of its buffers, so one `trim` can be too early.
  void shrink() {
    constexpr std::size_t little = growth_bytes / 32;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
    while (true) {
      rt_.trim();
      const tasuki::statistics now = rt_.stats();
      if (now.pinned.pooled < little && now.device.pooled < little) return;
      if (std::chrono::steady_clock::now() > deadline) throw wrong_result("trim did not give the memory back");
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  tasuki::runtime& rt_;
  payload payload_{1, 2};
};

class naive_growth : public load {
 public:
  double step() override {
    // Not `make_pinned` and `make_device`, whose zeroing would slow the baseline down.
    void* memory = nullptr;
    check_cuda(cudaHostAlloc(&memory, growth_bytes, cudaHostAllocDefault));
    const cuda_memory<sample> pinned(static_cast<sample*>(memory), cudaFreeHost);
    check_cuda(cudaMalloc(&memory, growth_bytes));
    const cuda_memory<sample> device(static_cast<sample*>(memory), cudaFree);

    for_each_spot([&](std::size_t offset) {
      const std::span spot(pinned.get() + offset, request_samples);
      payload_.fill_next(spot);
      launch_there_and_back(stream_.get(), spot.data(), device.get() + offset);
      stream_.drain();
      payload_.verify(spot);
    });
    return gib_per_step;
  }

 private:
  plain_stream stream_;
  payload payload_{1, 2};
};

}  // namespace

beside_workload beside_growth_workload() {
  return {.name = "beside_growth",
          .summary = "2 GiB of new pinned and 2 GiB of new device memory, then trim",
          .scenarios = {{.load_name = "growth",
                         .unit = "GiB",
                         .floor = {.longest_us = 5000},
                         .with_tasuki = load_of<tasuki_growth>,
                         .naive = load_of<naive_growth>}}};
}

}  // namespace bench
