// The part that uses tasuki. No mutex guards the coefficients: naming them in each call is enough.

#include "service.hpp"

#include <algorithm>
#include <atomic>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <tasuki/tasuki.hpp>
#include <thread>

#include "check.hpp"
#include "kernels.hpp"
#include "thread_group.hpp"

namespace filter_service {
namespace {

constexpr std::chrono::microseconds replacement_interval{500};

class service {
 public:
  service(tasuki::runtime& rt, tap_values values, chunk_reader& input, chunk_writer* output)
      : rt_(rt), values_(values), input_(input), output_(output) {
    install(0);
  }

  report run(std::size_t threads) {
    const auto start = std::chrono::steady_clock::now();
    std::stop_source stop;
    thread_group replacer(stop);
    thread_group producers(stop);

    replacer.start([&] { keep_replacing(stop.get_token()); });
    for (std::size_t i = 0; i != threads; ++i) producers.start([&] { produce(stop.get_token()); });
    producers.join();
    stop.request_stop();
    replacer.join();

    return {.samples = samples_,
            .chunks_checked = chunks_checked_,
            .replacements = latest_,
            .elapsed = std::chrono::steady_clock::now() - start};
  }

 private:
  // Each producer has its own, and uses them for chunk after chunk.
  struct workspace {
    tasuki::buffer<float> window;
    tasuki::buffer<float> filtered;
    tasuki::buffer<std::uint64_t> seen;
  };

  // One call leases both buffers, so every job comes wholly before or wholly after it.
  void install(std::uint64_t number) {
    const auto [taps, generation] = rt_.with(overwrites(taps_), overwrites(generation_)).lease();
    std::ranges::copy(taps_of(number, values_), taps.begin());
    generation[0] = number;
    latest_ = number;
  }

  void keep_replacing(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      install(latest_ + 1);
      std::this_thread::sleep_for(replacement_interval);
    }
  }

  void produce(const std::stop_token& stop) {
    const workspace mine{
        .window = rt_.make_buffer<float>(window_size, {.name = "window"}),
        .filtered = rt_.make_buffer<float>(chunk_size, {.name = "filtered"}),
        .seen = rt_.make_buffer<std::uint64_t>(1, {.name = "seen", .placement = tasuki::placement::mapped})};

    while (!stop.stop_requested()) {
      const std::optional<chunk> next = read_into(mine.window);
      if (!next) return;
      process(*next, mine, stop);
    }
  }

  std::optional<chunk> read_into(const tasuki::buffer<float>& window) {
    const auto samples = window.host_overwrite();
    return input_.next(samples.span());
  }

  void process(chunk part, const workspace& mine, const std::stop_token& stop) {
    const tasuki::buffer<float> output = mine.filtered.slice(0, part.size);

    // `latest_` changes only under the write lease, so its values around the launch bound what the job may see.
    // Without that, a device copy that was never refreshed would pass as one whole set.
    const std::uint64_t oldest = latest_;
    rt_.with(reads(taps_), reads(generation_), reads(mine.window), overwrites(output), overwrites(mine.seen))
        .name("filter")
        .launch([](tasuki::stream stream, auto... spans) { enqueue_filter(stream, {spans...}); });
    const std::uint64_t newest = latest_;

    const auto [window, filtered, seen] = rt_.with(reads(mine.window), reads(output), reads(mine.seen)).lease();
    const generations used{.seen = seen[0], .oldest_allowed = oldest, .newest_allowed = newest};
    if (const auto mismatch = find_mismatch(window.span(), filtered.span(), used, values_)) {
      throw std::runtime_error("mismatch in chunk " + std::to_string(part.index) + ": " + *mismatch);
    }
    ++chunks_checked_;
    samples_ += part.size;

    if (output_ != nullptr) output_->write(part.index, filtered.span(), stop);
  }

  tasuki::runtime& rt_;
  tap_values values_;
  chunk_reader& input_;
  chunk_writer* output_;

  tasuki::buffer<float> taps_ = rt_.make_buffer<float>(tap_count, {.name = "taps"});
  tasuki::buffer<std::uint64_t> generation_ = rt_.make_buffer<std::uint64_t>(1, {.name = "generation"});

  std::atomic<std::uint64_t> latest_ = 0;
  std::atomic<std::uint64_t> chunks_checked_ = 0;
  std::atomic<std::uint64_t> samples_ = 0;
};

}  // namespace

report filter_signal(tasuki::runtime& rt, std::size_t threads, tap_values values, chunk_reader& input,
                     chunk_writer* output) {
  preload_kernels(rt);
  return service(rt, values, input, output).run(threads);
}

}  // namespace filter_service
