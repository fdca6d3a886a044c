#pragma once

// Checking mode, for tests. `options::check` or TASUKI_CHECK=1 turns it on; docs/checking.md says what it sees.
// Batched and replayed jobs are checked like any other. It cannot see:
//
//  - What a kernel really touches. Unnamed memory and a write through `reads` show only if a result is wrong.
//  - Races within a kernel, between jobs on one stream, or between jobs of different runtimes.
//  - Your own streams and events. Work that they order is reported as a race if it is passed to `touches`.
//  - A race with work that some thread has already seen finish. Repeat the operation, or give a seed.
//  - A re-entrant read that waits on a queued job. Members of one lease that share a buffer are guarded as one.
//  - Bad pointers into managed or adopted memory, from more than 8,192 leases ago, or past the end of a lease.
//  - A stale pointer in a system call, which fails with `EFAULT`.
//
// Bad pointers are trapped by a SIGSEGV handler. It passes other faults to the handler that was installed
// before the first checking runtime, and one that is installed later replaces it.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <source_location>
#include <string_view>
#include <tasuki/device_span.hpp>
#include <tasuki/runtime.hpp>
#include <tasuki/stream.hpp>
#include <type_traits>

namespace tasuki {

namespace detail {
TASUKI_EXPORT void note_touch(const void* data, std::size_t bytes, bool writes, std::source_location where);
}

namespace check {

struct finding {
  enum class kind : std::uint8_t {
    race,            ///< Two conflicting uses of memory with no ordering between them.
    bad_pointer,     ///< A pointer used after its lease, or to write through a read lease.
    reentrant_read,  ///< A thread waits to read what it holds, which deadlocks once a writer comes between.
  };

  kind what;
  std::string_view text;  ///< Valid during the call.
};

/// Replaces what happens at a finding, for the whole process. By default it is printed and the process aborts;
/// an empty function brings that back. If the handler returns, the program goes on with the faulty access.
///
/// It runs on the thread at fault, for `bad_pointer` inside a signal handler. It must not throw or call tasuki.
TASUKI_EXPORT void on_finding(std::function<void(const finding&)> handler);

/// Says, inside a body or host job, that its work uses this memory although the job does not name it: a span
/// kept from another job, or an allocation of your own. Const elements are read, and others written. Without
/// checking it does nothing.
template <class T>
void touches(device_span<T> memory, std::source_location where = std::source_location::current()) {
  detail::note_touch(memory.data(), memory.size_bytes(), !std::is_const_v<T>, where);
}

// Fault injection. These are thread-safe, and throw `unsupported` for a runtime that is not checking. The calls
// that count are those that can fail: allocations, copies, bodies, graph calls, and the recording, awaiting and
// querying of events.

/// How many the runtime has made.
TASUKI_EXPORT std::uint64_t backend_calls(const runtime& rt);

/// The `nth` call from now fails, once. The next is 1. An allocation gives `out_of_memory`, and querying an
/// event gives `device_lost`. Recording an event does no harm, since the stream is drained instead. The others
/// give `job_failed`.
TASUKI_EXPORT void fail_call(runtime& rt, std::uint64_t nth);

/// The device is lost from the `nth` call from now on. Only this runtime is affected.
TASUKI_EXPORT void lose_device(runtime& rt, std::uint64_t nth = 1);

}  // namespace check
}  // namespace tasuki
