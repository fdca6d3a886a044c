#pragma once

#include <source_location>
#include <string>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "runtime/engine.hpp"
#include "sched/describe.hpp"
#include "sync/process.hpp"

namespace tasuki::detail {

/// First in every entry point, because in a forked child any lock may be held by a thread that is not there.
inline void refuse_if_forked() {
  if (process::forked()) {
    throw error(errc::forked, "a forked child cannot use tasuki once its parent has; call exec first");
  }
}

/// Throws `invalid_argument` for a handle whose `owner` is null, or is not the runtime of the call.
inline void check_handle(const call& request, verb called, const char* what, const scheduler* owner) {
  if (owner == &request.runtime) return;
  throw error(errc::invalid_argument,
              concat(describe_call(called, request), ": ", what,
                     owner == nullptr ? " is an empty handle" : " belongs to another runtime"));
}

/// Runs an operation that is no verb, and shows its failure as an error that says where it was called.
template <class Operation>
auto perform(const char* name, std::source_location where, Operation operation) {
  refuse_if_forked();
  const no_cancellation uncancellable;
  try {
    return operation();
  } catch (const failure& why) {
    throw why.in(call_at(name, where)).to_error();
  }
}

/// For a copy between a buffer and something of that size.
inline void check_size(const char* name, const call& request, const buffer_ref& buffer,
                       std::size_t other_bytes) {
  perform(name, request.where, [&] {
    if (buffer.target() == nullptr) throw failure(errc::invalid_argument, "the buffer is an empty handle");
    if (buffer.bytes() == other_bytes) return;
    throw failure(errc::invalid_argument,
                  concat("it names ", buffer.bytes(), " bytes of ", describe(*buffer.target()),
                         ", but the other side has ", other_bytes));
  });
}

/// As `perform`, for an operation that only calls the backend.
template <class Check>
auto ask_backend(const char* name, engine& runtime, std::source_location where, Check check) {
  return perform(name, where, [&] {
    runtime.check_open();
    try {
      return check(*runtime.device);
    } catch (const failure& why) {
      runtime.health.declare_if_fatal(why);
      throw;
    }
  });
}

}  // namespace tasuki::detail
