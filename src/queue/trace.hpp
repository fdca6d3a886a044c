#pragma once

// Records what threads and streams do, for the file that TASUKI_TRACE names. One trace serves all runtimes.

#include <atomic>

#include "queue/waiting.hpp"

namespace tasuki::detail::trace {

extern std::atomic<bool> is_enabled;

/// Call the recording functions only if this is true.
inline bool enabled() noexcept { return is_enabled.load(); }

/// Reads the environment. Throws `invalid_argument` if the file cannot be written.
void start();

/// Rewrites the file, if there is one and anything has happened.
void save();

void body(const task& job);
void device_work(task& job);
void host_job(const task& job);
void lease(const task& taken, const hold& held);
void blocked(const wait& in, time_point began, time_point ended);

}  // namespace tasuki::detail::trace
