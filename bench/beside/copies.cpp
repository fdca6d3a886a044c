// Each step copies 512 MiB one way. Only a word of each MiB is rewritten and checked, because to go over all of
// it would leave the bus idle, or fill the GPU. The copy after a series is checked in full.

#include <cstddef>
#include <string_view>

#include "beside/scenario.hpp"
#include "workloads/stamps.hpp"

namespace bench {
namespace {

constexpr std::size_t words_per_mib = (std::size_t{1} << 20U) / sizeof(word);
constexpr std::size_t copy_words = 512 * words_per_mib;
constexpr std::size_t copy_bytes = copy_words * sizeof(word);

/// `Route::copy(stride, seed)` stamps one side, copies everything, and checks the stamps on the other side.
template <class Route>
class repeated_copies : public load {
 public:
  template <class... Runtime>
  explicit repeated_copies(Runtime&... rt) : route_(rt...) {
    route_.copy(words_per_mib, ++copies_);
  }

  double step() override {
    route_.copy(words_per_mib, ++copies_);
    return copy_bytes / 1e9;
  }

  void finish() override { route_.copy(1, ++copies_); }

 private:
  Route route_;
  word copies_ = 0;
};

class tasuki_upload {
 public:
  explicit tasuki_upload(tasuki::runtime& rt)
      : rt_(rt),
        data_(rt.make_buffer<word>(copy_words)),
        sums_(rt.make_buffer<word>(checksum_blocks, {.placement = tasuki::placement::mapped})) {}

  void copy(std::size_t stride, word seed) {
    auto source = data_.host_write();
    const word checksum = write_stamps(source.span(), stride, seed);
    source.release();
    rt_.with(tasuki::reads(data_), tasuki::overwrites(sums_))
        .launch([&](tasuki::stream s, auto data, auto sums) {
          launch_checksum(s, data.data(), data.size(), stride, seed, sums.data());
        });
    const auto sums = sums_.host_read();
    verify_checksum(sums.span(), checksum, seed);
  }

 private:
  tasuki::runtime& rt_;
  tasuki::buffer<word> data_;
  tasuki::buffer<word> sums_;
};

class tasuki_download {
 public:
  explicit tasuki_download(tasuki::runtime& rt) : rt_(rt), data_(rt.make_buffer<word>(copy_words)) {}

  void copy(std::size_t stride, word seed) {
    rt_.with(tasuki::writes(data_)).launch([&](tasuki::stream s, auto data) {
      launch_stamps(s, data.data(), data.size(), stride, seed);
    });
    const auto arrived = data_.host_read();
    verify_stamps(arrived.span(), stride, seed);
  }

 private:
  tasuki::runtime& rt_;
  tasuki::buffer<word> data_;
};

class naive_upload {
 public:
  void copy(std::size_t stride, word seed) {
    const word checksum = write_stamps({host_.get(), copy_words}, stride, seed);
    check_cuda(cudaMemcpyAsync(device_.get(), host_.get(), copy_bytes, cudaMemcpyHostToDevice, stream_.get()));
    launch_checksum(stream_.get(), device_.get(), copy_words, stride, seed, sums_.get());
    stream_.drain();
    verify_checksum({sums_.get(), checksum_blocks}, checksum, seed);
  }

 private:
  plain_stream stream_;
  cuda_memory<word> host_ = make_pinned<word>(copy_words);
  cuda_memory<word> device_ = make_device<word>(copy_words);
  cuda_memory<word> sums_ = make_pinned<word>(checksum_blocks);
};

class naive_download {
 public:
  void copy(std::size_t stride, word seed) {
    launch_stamps(stream_.get(), device_.get(), copy_words, stride, seed);
    check_cuda(cudaMemcpyAsync(host_.get(), device_.get(), copy_bytes, cudaMemcpyDeviceToHost, stream_.get()));
    stream_.drain();
    verify_stamps({host_.get(), copy_words}, stride, seed);
  }

 private:
  plain_stream stream_;
  cuda_memory<word> host_ = make_pinned<word>(copy_words);
  cuda_memory<word> device_ = make_device<word>(copy_words);
};

template <class WithTasuki, class Naive>
scenario copies_scenario(std::string_view name) {
  using enum tasuki::priority;
  return {.load_name = name,
          .unit = "GB",
          .requests = {{request_samples, urgent},
                       {request_samples, normal},
                       {samples_per_mib, urgent},
                       {samples_per_mib, normal}},
          .floor = {.added_p99_us = 300, .load_ratio = 0.8},
          .with_tasuki = load_of<repeated_copies<WithTasuki>>,
          .naive = load_of<repeated_copies<Naive>>};
}

}  // namespace

beside_workload beside_copies_workload() {
  return {.name = "beside_copies",
          .summary = "copies of 512 MiB, up or down; requests of 4 KiB or 1 MiB, urgent or not",
          .scenarios = {copies_scenario<tasuki_upload, naive_upload>("uploads"),
                        copies_scenario<tasuki_download, naive_download>("downloads")}};
}

}  // namespace bench
