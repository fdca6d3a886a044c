#include <thread>

#include "kernels.hpp"

namespace stress {
namespace {

TASUKI_HOST_DEVICE void linger(unsigned microseconds) {
#ifdef __CUDA_ARCH__
  __nanosleep(microseconds * 1000);
#else
  std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
#endif
}

}  // namespace

void apply(tasuki::stream where, const update& change, tasuki::device_span<word> to,
           tasuki::device_span<const word> from) {
  if (change.delay_us != 0) {
    tasuki::for_each(where, 1, [=] TASUKI_HOST_DEVICE(std::size_t) { linger(change.delay_us); });
  }
  tasuki::for_each(where, to.size(), [=] TASUKI_HOST_DEVICE(std::size_t i) { change.at(i, to, from); });
}

tasuki::batch_kind<batched_update> make_update_kind(tasuki::runtime& rt,
                                                    const tasuki::batch_options& settings) {
  const auto one = [] TASUKI_HOST_DEVICE(const batched_update& job, tasuki::thread_block threads) {
    if (job.change.delay_us != 0) linger(job.change.delay_us);
    for (std::size_t i = threads.rank(); i < job.to.size(); i += threads.size())
      job.change.at(i, job.to, job.from);
  };
  return {rt, tasuki::per_block(one, 64), settings};
}

void preload_kernels(tasuki::runtime& rt) { tasuki::preload(rt); }

}  // namespace stress
