#pragma once

// Names things for people, in errors and dumps. Users' text is always quoted and escaped.

#include <string>

#include "queue/task.hpp"

namespace tasuki::detail {

const char* name_of(verb kind) noexcept;
const char* name_of(const task& call) noexcept;

/// `buffer "out"`, or for one with no name `buffer #3 (made at main.cpp:12)`.
std::string describe(const tracked_buffer& buffer);

/// `thread 4711 "producer"`.
std::string describe(const thread_record& thread);

/// `job #7 "blur" (submit at main.cpp:20)`, or `lease at main.cpp:24`.
std::string describe(const task& call);

/// The same and the buffers that it still has. Takes the task's guard.
std::string describe_fully(task& call);

/// For a call that has no task, because its arguments were wrong.
std::string describe_call(verb kind, const call& request);

/// Who has or wants a claim, and how.
std::string describe(const resource::entry& claim);

/// The job that ends at this mark, or the copy.
std::string describe(engine& runtime, mark position);

/// "it waited for ...", down to who holds the buffer. Takes the task's guard.
std::string describe_wait(task& call);

}  // namespace tasuki::detail
