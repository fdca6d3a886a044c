#pragma once

#include <cstdint>
#include <tasuki/device_span.hpp>
#include <tasuki/runtime.hpp>
#include <tasuki/stream.hpp>

namespace filter_service {

/// What the job for one chunk reads and writes.
struct filter_job {
  tasuki::device_span<const float> taps;
  tasuki::device_span<const std::uint64_t> generation;  ///< One element: which set `taps` holds.
  tasuki::device_span<const float> window;              ///< At least `halo` samples longer than `filtered`.
  tasuki::device_span<float> filtered;                  ///< Not empty.
  tasuki::device_span<std::uint64_t> seen;              ///< One element: receives `generation`.
};

/// Loads the kernels now, because loading one at its first launch stalls every thread.
void preload_kernels(tasuki::runtime& rt);

/// Enqueues the convolution, on either backend.
void enqueue_filter(tasuki::stream stream, const filter_job& job);

}  // namespace filter_service
