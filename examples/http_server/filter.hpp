#pragma once

#include <chrono>
#include <cstddef>
#include <tasuki/batch.hpp>
#include <tasuki/device_span.hpp>
#include <tasuki/runtime.hpp>

namespace http_server {

/// out[n] is the sum of taps[k] * in[n - k], where samples before the first count as zero.
struct filter_job {
  tasuki::device_span<const float> in;
  tasuki::device_span<const float> taps;
  tasuki::device_span<float> out;
};

/// Also loads the kernel, since loading it at the first request would stall every thread.
tasuki::batch_kind<filter_job> make_filter(tasuki::runtime& rt, std::size_t max_size,
                                           std::chrono::microseconds max_delay);

}  // namespace http_server
