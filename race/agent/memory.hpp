#pragma once

#include <sanitizer.h>

#include <string_view>

#include "race/events.hpp"

namespace tasuki::race {

/// For a callback of the resource domain about memory, within the call of that name.
void memory_made(const Sanitizer_ResourceMemoryData& made, std::string_view call);
void memory_ends(byte_range bytes, std::string_view call);

/// For `cuMemSetAccess`, which is what makes virtual memory usable.
void access_given(byte_range bytes, bool to_host);

}  // namespace tasuki::race
