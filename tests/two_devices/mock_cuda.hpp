#pragma once

// mock_cuda.cpp takes the place of the CUDA runtime and driver, with two devices that do all work at once in
// host memory. It shows which device each call lands on. It assumes that counting devices, reading their
// properties and looking up entry points need no context; only a machine with two GPUs can confirm that.

#include <optional>
#include <set>
#include <string>

namespace tasuki::testing::mock_cuda {

/// The functions that have used that device's context since the last time that this was asked.
std::set<std::string> take_calls_on(int device);

/// The device whose context is current on this thread. A new thread has none.
std::optional<int> current_device();
void make_current(std::optional<int> device);

/// Work is done at once all the same.
void keep_events_pending(bool pending);

/// The next library to be loaded finds no memory.
void refuse_next_load();

/// Leaves a last error on this thread, as a bad launch does.
void fail_a_launch();

}  // namespace tasuki::testing::mock_cuda
