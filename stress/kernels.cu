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

template <class T>
void enqueue_update(tasuki::stream where, const update& change, tasuki::device_span<T> to,
                    tasuki::device_span<const T> from) {
  if (change.delay_us != 0) {
    tasuki::for_each(where, 1, [=] TASUKI_HOST_DEVICE(std::size_t) { linger(change.delay_us); });
  }
  tasuki::for_each(where, to.size(), [=] TASUKI_HOST_DEVICE(std::size_t i) { change.at(i, to, from); });
}

}  // namespace

void apply(tasuki::stream where, const update& change, tasuki::device_span<word> to,
           tasuki::device_span<const word> from) {
  enqueue_update(where, change, to, from);
}

void apply(tasuki::stream where, const update& change, tasuki::device_span<octet> to) {
  enqueue_update(where, change, to, {});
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

tasuki::batch_kind<paged_update> make_paged_kind(tasuki::runtime& rt, const tasuki::batch_options& settings) {
  const auto one = [] TASUKI_HOST_DEVICE(const paged_update& job, tasuki::thread_block threads) {
    if (job.change.delay_us != 0) linger(job.change.delay_us);
    for (std::size_t page = 0; page != job.to.size(); ++page) {
      const tasuki::device_span<word> to = job.to[page];
      for (std::size_t i = threads.rank(); i < to.size(); i += threads.size()) {
        for (std::size_t source = 0; source != job.from.size(); ++source)
          job.change.at(i, to, job.from[source]);
      }
    }
  };
  return {rt, tasuki::per_block(one, 64), settings};
}

void preload_kernels(tasuki::runtime& rt) { tasuki::preload(rt); }

}  // namespace stress
