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
  if (const auto delay = static_cast<unsigned>(change.delay.count()); delay != 0) {
    tasuki::for_each(where, 1, [=] TASUKI_HOST_DEVICE(std::size_t) { linger(delay); });
  }
  tasuki::for_each(where, to.size(), [=] TASUKI_HOST_DEVICE(std::size_t i) { change.at(i, to, from); });
}

void preload_kernels(tasuki::runtime& rt) { tasuki::preload(rt); }

}  // namespace stress
