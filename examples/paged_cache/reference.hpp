#pragma once

#include <vector>

#include "traffic.hpp"

namespace paged_cache {

/// Runs the conversations again, one by one on this thread, with no pages and no runtime. Throws
/// `std::runtime_error` at the first prediction that differs.
void check_transcripts(const traffic& load, const std::vector<transcript>& served);

}  // namespace paged_cache
