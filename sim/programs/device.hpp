#pragma once

#include <cstddef>
#include <memory>
#include <tasuki/runtime.hpp>

#include "machine/scheduler.hpp"
#include "programs/model.hpp"

namespace sim {

/// A scenario's hold on the simulated device. It must outlive the runtime and all its handles.
struct device_controls {
  /// So many driver calls from now one fails, or the device is lost. 0 is never.
  std::size_t calls_until_failure = 0;
  std::size_t calls_until_loss = 0;
  /// How long the driver takes to run a body, so that launches overlap.
  nanoseconds launch_time{};

  // Set by the device.
  CUstream_st* foreign_stream = nullptr;
  std::size_t bytes_allocated = 0;
};

/// Every driver call fails from now on.
void lose_device(excuses& so_far);

/// A runtime on the CPU backend, whose streams are threads that the scheduler runs when it likes. The device
/// notes its faults in `so_far`.
std::unique_ptr<tasuki::runtime> start_runtime(const tasuki::options& settings, device_controls& controls,
                                               excuses& so_far);

}  // namespace sim
