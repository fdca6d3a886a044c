#pragma once

// What the closed-loop workloads have in common: fill a request, transform it on the GPU, check the reply.

#include <cstddef>
#include <span>
#include <tasuki/tasuki.hpp>
#include <utility>

#include "gpu/kernels.hpp"
#include "gpu/plain_cuda.hpp"
#include "harness/team.hpp"

namespace bench {

inline constexpr std::size_t samples_per_kib = 1024 / sizeof(sample);
inline constexpr std::size_t samples_per_mib = 1024 * samples_per_kib;
inline constexpr std::size_t request_samples = 4 * samples_per_kib;

/// The host's side of a thread's requests. Every sample differs from request to request and from thread to
/// thread, so a reply that is stale, partial or someone else's does not pass.
class payload {
 public:
  /// `steps` is how often a reply has been transformed.
  explicit payload(unsigned thread, unsigned steps = 1);

  void fill_next(std::span<sample> request);

  /// Throws `wrong_result` unless `reply` answers the latest request.
  void verify(std::span<const sample> reply) const;

 private:
  sample seed_;
  sample gain_ = 1;  // all the steps together multiply by this, and add the next
  sample offset_ = 0;
};

inline void fill(const tasuki::buffer<sample>& in, payload& contents) {
  const auto request = in.host_overwrite();
  contents.fill_next(request.span());
}

inline void check_reply(const tasuki::buffer<sample>& out, const payload& contents) {
  const auto reply = out.host_read();
  contents.verify(reply.span());
}

void round_trip(tasuki::runtime& rt, const tasuki::buffer<sample>& in, const tasuki::buffer<sample>& out,
                payload& contents);

/// Round trips through two mirrored buffers of `count` samples.
class tasuki_requester : public client {
 public:
  tasuki_requester(tasuki::runtime& rt, unsigned thread, std::size_t count)
      : rt_(rt), in_(rt.make_buffer<sample>(count)), out_(rt.make_buffer<sample>(count)), payload_(thread) {}

  void run_job() override { round_trip(rt_, in_, out_, payload_); }

 private:
  tasuki::runtime& rt_;
  tasuki::buffer<sample> in_;
  tasuki::buffer<sample> out_;
  payload payload_;
};

/// Copy, kernel, copy and synchronise, with pinned memory and a stream of its own. `launch` may stand for a
/// pipeline of `steps` kernels.
class hand_requester : public client {
 public:
  using launcher = decltype(&launch_transform);

  hand_requester(nothing /*shared*/, unsigned thread, std::size_t count, launcher launch = launch_transform,
                 unsigned steps = 1, plain_stream stream = {})
      : count_(count), launch_(launch), payload_(thread, steps), stream_(std::move(stream)) {}

  void run_job() override;
  void finish() override { stream_.drain(); }

 private:
  std::size_t count_;
  launcher launch_;
  payload payload_;
  plain_stream stream_;
  cuda_memory<sample> host_in_ = make_pinned<sample>(count_);
  cuda_memory<sample> host_out_ = make_pinned<sample>(count_);
  cuda_memory<sample> device_in_ = make_device<sample>(count_);
  cuda_memory<sample> device_out_ = make_device<sample>(count_);
};

}  // namespace bench
