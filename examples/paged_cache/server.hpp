#pragma once

#include <cstddef>
#include <tasuki/runtime.hpp>
#include <vector>

#include "page_cache.hpp"
#include "traffic.hpp"

namespace paged_cache {

struct report {
  std::vector<transcript> transcripts;
  swap_counts swaps;
};

/// Answers all the conversations, with `pages` for them to share besides those of the prefix. One whole
/// conversation must fit in these. If a thread fails, stops the others and rethrows its exception.
report serve(tasuki::runtime& rt, const traffic& load, std::size_t threads, std::size_t pages);

}  // namespace paged_cache
