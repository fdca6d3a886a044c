// Twice as many models as fit on the device. Each job reads the whole of one, chosen at random.

#include <array>
#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <tasuki/tasuki.hpp>

#include "gpu/plain_cuda.hpp"
#include "workloads/stamps.hpp"
#include "workloads/workload.hpp"

namespace bench {
namespace {

constexpr std::size_t model_count = 32;
constexpr std::size_t model_bytes = std::size_t{64} << 20U;
constexpr std::size_t model_words = model_bytes / sizeof(word);
constexpr std::size_t slot_count = 16;
constexpr std::size_t device_limit = slot_count * model_bytes;

/// Both implementations get the same choices on the same thread.
class model_choice {
 public:
  explicit model_choice(unsigned thread) : random_(thread) {}

  std::size_t next() { return random_() % model_count; }

 private:
  std::mt19937 random_;
};

struct tasuki_models {
  tasuki_models() {
    for (std::size_t model = 0; model != model_count; ++model) {
      weights[model] = rt.make_buffer<word>(model_words, {.placement = tasuki::placement::evictable});
      const auto contents = weights[model].host_overwrite();
      checksums[model] = write_stamps(contents.span(), 1, model + 1);
    }
  }

  tasuki::runtime rt{tasuki::options{.max_device_bytes = device_limit}};
  std::array<tasuki::buffer<word>, model_count> weights;
  std::array<word, model_count> checksums{};
};

class tasuki_model_user : public client {
 public:
  // The sums are mapped, as hand's are, which leaves all of the limit to the models.
  tasuki_model_user(tasuki_models& models, unsigned thread)
      : models_(models),
        choice_(thread),
        sums_(models.rt.make_buffer<word>(checksum_blocks, {.placement = tasuki::placement::mapped})) {}

  void run_job() override {
    const std::size_t model = choice_.next();
    ++jobs_;
    models_.rt.with(tasuki::reads(models_.weights[model]), tasuki::overwrites(sums_))
        .launch([&](tasuki::stream s, auto weights, auto sums) {
          launch_checksum(s, weights.data(), weights.size(), 1, jobs_, sums.data());
        });
    const auto sums = sums_.host_read();
    verify_checksum(sums.span(), models_.checksums[model], jobs_);
  }

  void verify() override {
    if (const std::size_t peak = models_.rt.stats().device.peak; peak > device_limit)
      throw wrong_result("the models took " + std::to_string(peak) + " device bytes, more than their limit");
  }

 private:
  tasuki_models& models_;
  model_choice choice_;
  tasuki::buffer<word> sums_;
  word jobs_ = 0;
};

/// Keeps every model in pinned memory, and those that were used last in fixed slots on the device.
class hand_models {
 public:
  struct slot {
    cuda_memory<word> weights = make_device<word>(model_words);
    plain_event loaded = make_event();
    std::size_t model = model_count;  // none
    unsigned users = 0;
    word last_use = 0;
  };

  hand_models() {
    for (std::size_t model = 0; model != model_count; ++model)
      checksums_[model] = write_stamps({host_copy(model), model_words}, 1, model + 1);
  }

  /// Later work on `stream` finds the model in the slot. Keep the pointer until that work has ended.
  [[nodiscard]] auto hold(std::size_t model, cudaStream_t stream) {
    const auto deleter = [this](slot* held) { release(*held); };
    return std::unique_ptr<slot, decltype(deleter)>(&take(model, stream), deleter);
  }

  [[nodiscard]] word checksum(std::size_t model) const { return checksums_[model]; }

 private:
  [[nodiscard]] word* host_copy(std::size_t model) const { return host_.get() + (model * model_words); }

  /// The slot that has the model, or else the idle one that was used longest ago. Null if all are in use.
  slot* slot_for(std::size_t model) {
    slot* oldest = nullptr;
    for (slot& each : slots_) {
      if (each.model == model) return &each;
      if (each.users == 0 && (oldest == nullptr || each.last_use < oldest->last_use)) oldest = &each;
    }
    return oldest;
  }

  slot& take(std::size_t model, cudaStream_t stream) {
    std::unique_lock lock(guard_);
    released_.wait(lock, [&] { return slot_for(model) != nullptr; });
    slot& chosen = *slot_for(model);
    if (chosen.model == model) {
      check_cuda(cudaStreamWaitEvent(stream, chosen.loaded.get()));
    } else {
      // Under the lock, so that the event is recorded before another thread can find the model here.
      check_cuda(
          cudaMemcpyAsync(chosen.weights.get(), host_copy(model), model_bytes, cudaMemcpyHostToDevice, stream));
      check_cuda(cudaEventRecord(chosen.loaded.get(), stream));
      chosen.model = model;
    }
    ++chosen.users;
    chosen.last_use = ++uses_;
    return chosen;
  }

  void release(slot& held) {
    const std::lock_guard lock(guard_);
    if (--held.users == 0) released_.notify_all();
  }

  cuda_memory<word> host_ = make_pinned<word>(model_count * model_words);
  std::array<word, model_count> checksums_{};
  std::mutex guard_;
  std::condition_variable released_;
  std::array<slot, slot_count> slots_;
  word uses_ = 0;
};

class hand_model_user : public client {
 public:
  hand_model_user(hand_models& models, unsigned thread) : models_(models), choice_(thread) {}

  void run_job() override {
    const std::size_t model = choice_.next();
    const auto held = models_.hold(model, stream_.get());
    launch_checksum(stream_.get(), held->weights.get(), model_words, 1, ++jobs_, sums_.get());
    stream_.drain();
    verify_checksum({sums_.get(), checksum_blocks}, models_.checksum(model), jobs_);
  }

 private:
  hand_models& models_;
  model_choice choice_;
  plain_stream stream_;
  cuda_memory<word> sums_ = make_pinned<word>(checksum_blocks);
  word jobs_ = 0;
};

}  // namespace

workload swap_workload() {
  return {.name = "swap",
          .summary = "reads one of 32 models of 64 MiB at random, under a limit of 1 GiB, closed loop",
          .latencies = sampling::every_job,
          .targets = {{1, 0.7, 0.95}, {8, 0.7, 0.95}},
          .with_tasuki = team_of<tasuki_models, tasuki_model_user>(),
          .by_hand = team_of<hand_models, hand_model_user>()};
}

}  // namespace bench
