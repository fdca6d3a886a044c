#pragma once

// Which memory is adopted, by any runtime of the process. Two buffers on the same bytes would not be ordered.

#include "memory/tracked_buffer.hpp"

namespace tasuki::detail::adoptions {

/// Lists the buffer and gives null, or else gives a listed one that it overlaps.
buffer_ptr try_add(tracked_buffer& adopted);

/// Does nothing if it is not listed.
void remove(tracked_buffer& adopted) noexcept;

}  // namespace tasuki::detail::adoptions
