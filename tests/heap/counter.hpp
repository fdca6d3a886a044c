#pragma once

// Counts what goes through `operator new`. A program that replaces it hides mismatched deletes from
// AddressSanitizer, so these tests are a program of their own.

#include <cstddef>

namespace tasuki::testing {

/// What the whole process has allocated and not freed.
std::ptrdiff_t live_heap_bytes() noexcept;

/// All that the calling thread has ever allocated.
std::size_t bytes_allocated_by_this_thread() noexcept;

}  // namespace tasuki::testing
