#include "workloads/round_trip.hpp"

#include <utility>

namespace bench {

payload::payload(unsigned thread, unsigned steps) : seed_(thread) {
  for (unsigned step = 0; step != steps; ++step) {
    gain_ = transformed(gain_) - transformed(0);
    offset_ = transformed(offset_);
  }
}

// These two are much of a job's time. Kept out of line, they are the same machine code for every caller.

[[gnu::noinline]] void payload::fill_next(std::span<sample> request) {
  seed_ += 0x9e3779b9;  // odd, so that no seed comes round again for 2^32 requests
  sample value = seed_;
  for (sample& each : request) each = value++;
}

[[gnu::noinline]] void payload::verify(std::span<const sample> reply) const {
  const sample gain = gain_;
  sample expected = (seed_ * gain) + offset_;
  sample difference = 0;
  for (const sample each : reply) difference |= each ^ std::exchange(expected, expected + gain);
  if (difference != 0 || reply.empty()) throw wrong_result("a reply does not answer its request");
}

void round_trip(tasuki::runtime& rt, const tasuki::buffer<sample>& in, const tasuki::buffer<sample>& out,
                payload& contents) {
  fill(in, contents);
  rt.with(tasuki::reads(in), tasuki::overwrites(out)).launch([](tasuki::stream s, auto x, auto y) {
    launch_transform(s, x.data(), y.data(), x.size());
  });
  check_reply(out, contents);
}

void hand_requester::run_job() {
  const std::size_t bytes = count_ * sizeof(sample);
  payload_.fill_next({host_in_.get(), count_});
  check_cuda(cudaMemcpyAsync(device_in_.get(), host_in_.get(), bytes, cudaMemcpyHostToDevice, stream_.get()));
  launch_(stream_.get(), device_in_.get(), device_out_.get(), count_);
  check_cuda(cudaMemcpyAsync(host_out_.get(), device_out_.get(), bytes, cudaMemcpyDeviceToHost, stream_.get()));
  check_cuda(cudaStreamSynchronize(stream_.get()));
  payload_.verify({host_out_.get(), count_});
}

}  // namespace bench
