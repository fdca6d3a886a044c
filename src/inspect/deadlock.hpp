#pragma once

// Refuses waits that could never end.
//
// Tasks wait only for older tasks, so every cycle passes through a thread that holds a lease or a worker. Other
// threads therefore skip all this. One that does hold something lists itself and looks for a cycle in one step
// as it falls asleep, so the thread that closes a cycle is the one that finds it, and the only one refused.

#include <vector>

#include "sched/waiting.hpp"

namespace tasuki::detail::deadlock {

/// For the calling thread, which holds something and is about to sleep. Throws `would_deadlock`. True if it
/// must be called again now and then: room or memory that was about to come free can be taken by a job that
/// gets stuck, which closes a cycle without any thread falling asleep. It stops early if the wait ends.
bool check(const wait& in);

/// For a wait that cannot be refused, which is the destructor's. It lists the thread and has every sleeper
/// check again, so that another member of any cycle is refused instead.
void alert_others(const wait& in);

/// Must follow either of those, before the wait is destroyed.
void end_watch() noexcept;

/// Queued jobs that wait for memory which cannot come back before they end, oldest first.
std::vector<task_ptr> jobs_stuck_on_memory(scheduler& runtime);

/// Queued jobs and blocked calls that cannot go on unless a lease ends.
std::vector<task_ptr> tasks_behind_leases(scheduler& runtime);

}  // namespace tasuki::detail::deadlock
