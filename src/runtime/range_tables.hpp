#pragma once

#include <tasuki/detail/call.hpp>

#include "base/function_ref.hpp"

namespace tasuki::detail {

/// Makes a batched call, with one more access in front if it names ranges of buffers: the table of their spans,
/// which kernels can read. That is a mapped buffer of the job's own, so it is waited for, limited and freed
/// like any other. Gives no job if a `try_` verb is refused.
job with_range_table(const char* name, const call& request, const body_source& batched,
                     function_ref<job, const call&> verb);

}  // namespace tasuki::detail
