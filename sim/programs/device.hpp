#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <tasuki/runtime.hpp>

#include "machine/scheduler.hpp"
#include "programs/model.hpp"
#include "programs/page_table.hpp"

namespace sim {

/// In bytes. 0 is a driver with no virtual memory on that side.
struct page_sizes {
  std::size_t device = 0;
  std::size_t pinned = 0;
};

/// A scenario's hold on the simulated device. It must outlive the runtime and all its handles.
struct device_controls {
  /// So many driver calls from now one fails, or the device is lost. 0 is never.
  std::size_t calls_until_failure = 0;
  std::size_t calls_until_loss = 0;
  /// So many of the calls that get memory, copy or fill fail.
  std::size_t failing_percent = 0;
  /// The driver maps no more than this on the device, as if another process had the rest.
  std::size_t device_bytes = SIZE_MAX;
  /// How long the driver takes to run a body, so that launches overlap.
  nanoseconds launch_time{};
  /// Copies of this size are paced. It is read as the runtime starts, and 0 is the size of a real device.
  std::size_t copy_piece_bytes = 0;

  // Set by the device.
  CUstream_st* foreign_stream = nullptr;
  std::size_t bytes_allocated = 0;
  page_table pages{};
};

/// Every driver call fails from now on.
void lose_device(excuses& so_far);

/// A runtime on the CPU backend, whose streams are threads that the scheduler runs when it likes. The device
/// notes its faults in `so_far`.
std::unique_ptr<tasuki::runtime> start_runtime(const tasuki::options& settings, page_sizes pages,
                                               device_controls& controls, excuses& so_far);

}  // namespace sim
