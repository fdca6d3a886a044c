#pragma once

// Names things for people, in errors and dumps. Users' text is always quoted and escaped.

#include <string>

#include "sched/task.hpp"

namespace tasuki::detail {

/// The verb that the user called.
const char* name_of(const call_facts& call) noexcept;

/// For a call that cannot run because of that. `what` says how it depended on it.
failure inherited_failure(const std::string& what, const failure_ptr& cause);
failure inherited_failure(const task& predecessor, const failure_ptr& cause);

/// Such as ` bytes [0, 16)`, and nothing for a whole claim.
std::string describe_part(const claim& held);

std::string describe(const member_pool& members);
std::string describe(const tenant& group);

/// `thread 4711 "producer"`.
std::string describe(const thread_record& thread);

/// `job #7 "blur" (submit at main.cpp:20)`, or `lease at main.cpp:24`.
std::string describe(const job_group& call);

/// The same and the buffers that it still has.
std::string describe_fully(task& call);

/// For a call that has no task, because its arguments were wrong.
std::string describe_call(verb kind, const call& request);

/// Who has or wants a claim, and how.
std::string describe(const resource::entry& claim);

/// The job that ends at this fence, or the copy.
std::string describe(stream_pool& streams, fence position);

/// "it waited for ...", down to who holds the buffer.
std::string describe_wait(task& call);

/// What the owner of an aborted task reports. It names what the task was waiting for.
failure failure_of_abort(task& aborted);

}  // namespace tasuki::detail
