#include <tasuki/per_block.hpp>
#include <tasuki/preload.hpp>

#include "filter.hpp"

namespace http_server {

tasuki::batch_kind<filter_job> make_filter(tasuki::runtime& rt, std::size_t max_size,
                                           std::chrono::microseconds max_delay) {
  tasuki::preload(rt);
  const auto convolve = [] TASUKI_HOST_DEVICE(const filter_job& job, tasuki::thread_block block) {
    for (std::size_t n = block.rank(); n < job.out.size(); n += block.size()) {
      float sum = 0;
      for (std::size_t k = 0; k < job.taps.size() && k <= n; ++k) sum += job.taps[k] * job.in[n - k];
      job.out[n] = sum;
    }
  };
  return {rt, tasuki::per_block(convolve), {.name = "filter", .max_size = max_size, .max_delay = max_delay}};
}

}  // namespace http_server
