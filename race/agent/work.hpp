#pragma once

#include <sanitizer.h>

#include <chrono>
#include <vector>

#include "agent/streams.hpp"
#include "agent/tables.hpp"
#include "race/analysis.hpp"
#include "race/blocking.hpp"

namespace tasuki::race {

/// A piece of work on its way from the driver to the analysis.
struct work {
  work_kind kind = work_kind::kernel;
  std::string name{};
  footprint touched{};                        ///< Unless it is a kernel.
  std::shared_ptr<const kernel_code> code{};  ///< If its table is being filled.
  launch_table::ptr table{};                  ///< For work that can be described only once it has ended.
  blocking blocks = blocking::none;
  operation_ptr begun{};
};

// These may be called within any callback.
work kernel_work(const Sanitizer_LaunchData& launch);
/// The rows of a plane, in each of the two memories, matter only to a copy with depth.
work copy_work(const Sanitizer_MemcpyData& copy, std::size_t to_rows = 0, std::size_t from_rows = 0);
work fill_work(const Sanitizer_MemsetData& fill);
/// For a write of a value or a wait for one.
work value_work(work_kind kind, byte_range word);

/// Gives it its place on that timeline, and in the library's body that this thread is in.
void begin(work& next, handle stream, origin_ptr by);

/// For work that a call has enqueued there. Not within another callback.
///
/// It waits for kernels, so that their pages are guarded before the program goes on. A kernel may be waiting
/// for this very thread, so the wait is bounded, and `collect` takes up what is left.
void finish(std::vector<work> all, stream_ref on, CUcontext context);

/// Describes the work that has ended since its call returned. It calls nothing of CUDA's.
void collect();
/// The same, and gives up on the rest of that context's.
void abandon(CUcontext context);

/// How long this thread has waited for kernels since it last asked.
std::chrono::nanoseconds take_time_waited();

// The library's bodies.
void body_begins(std::shared_ptr<const body> in);
void body_ended(stream_ref on);

}  // namespace tasuki::race
