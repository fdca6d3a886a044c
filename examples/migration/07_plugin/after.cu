// The library owns a runtime, and each call has a pooled buffer of its own. See host.cpp.

#include <optional>
#include <tasuki/tasuki.hpp>

#include "plugin.h"

namespace {

std::optional<tasuki::runtime> rt;

void scale(tasuki::stream s, tasuki::device_span<float> values, float gain) {
  tasuki::for_each(s, values.size(), [=] TASUKI_HOST_DEVICE(std::size_t i) { values[i] *= gain; });
}

/// No exception may cross a C interface.
template <class Work>
int status_of(Work work) noexcept {
  try {
    work();
    return 0;
  } catch (const tasuki::error& failure) {
    return failure.code().value();
  } catch (...) {
    return -1;
  }
}

}  // namespace

int plugin_open() {
  return status_of([] { tasuki::preload(rt.emplace()); });
}

int plugin_scale(const float* in, float* out, size_t count, float gain) {
  return status_of([&] {
    const auto samples = rt->make_buffer<float>(count);
    rt->with(overwrites(samples)).copy_from({in, count});
    rt->with(writes(samples)).launch([&](tasuki::stream s, auto values) { scale(s, values, gain); });
    rt->with(reads(samples)).copy_to({out, count});
  });
}

int plugin_close() {
  return status_of([] { rt.reset(); });
}
