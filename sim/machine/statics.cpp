// A function's static variable is made by the first schedule that needs it, and outlives that. So it must take
// nothing from the schedule's heap, and no step. The linker sends the compiler's guards through here.

#include <cxxabi.h>

#include "machine/heap.hpp"
#include "machine/scheduler.hpp"

namespace {

int statics_in_making = 0;
bool heap_was_in_use = false;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,misc-use-internal-linkage): the linker chooses the names
extern "C" {

int __real___cxa_guard_acquire(abi::__guard* guard);
void __real___cxa_guard_release(abi::__guard* guard);

int __wrap___cxa_guard_acquire(abi::__guard* guard) {
  if (__real___cxa_guard_acquire(guard) == 0) return 0;
  if (statics_in_making++ == 0) heap_was_in_use = sim::use_heap(false);
  sim::stop_stepping();
  return 1;
}

void __wrap___cxa_guard_release(abi::__guard* guard) {
  sim::resume_stepping();
  if (--statics_in_making == 0) sim::use_heap(heap_was_in_use);
  __real___cxa_guard_release(guard);
}
}
// NOLINTEND(readability-identifier-naming,misc-use-internal-linkage)
