#pragma once

// mock_cuda.cpp takes the place of the CUDA runtime and driver, with two devices that do all work at once in
// host memory. It shows which device each call lands on. It assumes that counting devices, reading their
// properties and looking up entry points need no context; only a machine with two GPUs can confirm that.

#include <optional>
#include <set>
#include <string>
#include <vector>

namespace tasuki::testing::mock_cuda {

/// The functions that have used that device's context since the last time that this was asked.
std::set<std::string> take_calls_on(int device);

/// The device whose context is current on this thread. A new thread has none.
std::optional<int> current_device();
void make_current(std::optional<int> device);

/// One on device 0 that is not its primary context.
void make_own_context_current();

/// What this thread has put on streams since the last time that this was asked, as in "wait legacy". A stream
/// that is no default stream is "own". It leaves out the events that end jobs.
std::vector<std::string> take_trail();

/// The next library to be loaded finds no memory.
void refuse_next_load();

/// Until the next call, that device's events seem not to have happened.
void stall(std::optional<int> device);

/// As after a wild store.
void fail_next_stream_query();

/// As a refused call does.
void set_last_error();

/// As the driver's own call would.
void reset_unseen(int device);

}  // namespace tasuki::testing::mock_cuda
