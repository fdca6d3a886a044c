#pragma once

namespace tasuki::race {

/// Takes SIGSEGV, for accesses to guarded pages, and SIGTRAP, for stepping over those that are harmless. The
/// program's own handlers get the rest.
void watch_faults();

}  // namespace tasuki::race
