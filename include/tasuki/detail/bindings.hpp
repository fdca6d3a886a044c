#pragma once

// What a binding for a language with a garbage collector needs, beyond call.hpp.

#include <memory>
#include <tasuki/detail/call.hpp>

namespace tasuki::detail {

/// Has the process's main thread call this every 50 ms while it sleeps in a wait that `pthread_cancel` could
/// end. True ends the wait with `cancelled`. It may call the library, but then a wait throws `unsupported`.
TASUKI_EXPORT void interrupt_waits_by(bool (*is_interrupted)()) noexcept;

/// Has later work on one of another code's streams follow all that is on the other now. It works in a body too.
TASUKI_EXPORT void order_streams(engine& runtime, CUstream_st* ahead, CUstream_st* behind);

/// For the holder of the host's turn on that range. The memory that it was given stays valid, and this
/// buffer's, as long as the result does.
TASUKI_EXPORT std::shared_ptr<const void> keep_host_memory(const buffer_ref& part);

}  // namespace tasuki::detail
