#pragma once

#include "base/process.hpp"
#include "queue/thread_record.hpp"

namespace tasuki::detail {

/// Lasts while a thread of the application may be in the driver on the library's behalf.
class call_scope {
 public:
  call_scope() : self(this_thread()) { step(self.calls_begun); }
  call_scope(const call_scope&) = delete;
  call_scope& operator=(const call_scope&) = delete;
  ~call_scope() { step(self.calls_ended); }

  const no_cancellation uncancellable;
  thread_record& self;
};

}  // namespace tasuki::detail
