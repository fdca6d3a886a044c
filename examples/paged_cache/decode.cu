#include <chrono>
#include <tasuki/per_block.hpp>
#include <tasuki/preload.hpp>

#include "decode.hpp"
#include "page_size.hpp"

namespace paged_cache {
namespace {

constexpr unsigned block_threads = 64;

// NOLINTNEXTLINE(modernize-avoid-c-arrays): device code cannot index a std::array
using block_sums = attention[block_threads];

/// The threads of the block share out the entries, and the first adds up their sums.
TASUKI_HOST_DEVICE void decode_step(const decode_job& job, tasuki::thread_block block) {
#ifdef __CUDA_ARCH__
  __shared__
#endif
      block_sums parts;

  if (block.rank() == 0) job.last_page[job.position % page_entries] = entry_for(job.input, job.position);
  block.sync();

  const packed_vector query = query_for(job.input, job.position);
  attention sums{};
  for (std::size_t i = block.rank(); i <= job.position; i += block.size()) {
    const std::size_t page = i / page_entries;
    const entry* const entries =
        page < job.full_pages.size() ? job.full_pages[page].data() : job.last_page.data();
    sums.attend(query, entries[i % page_entries]);
  }
  parts[block.rank()] = sums;
  block.sync();

  if (block.rank() != 0) return;
  for (unsigned other = 1; other < block.size(); ++other) sums.merge(parts[other]);
  job.result[0] = sums.predict();
}

}  // namespace

tasuki::batch_kind<decode_job> make_decoder(tasuki::runtime& rt, std::size_t max_size) {
  tasuki::preload(rt);
  const auto one_step = [] TASUKI_HOST_DEVICE(const decode_job& job, tasuki::thread_block block) {
    decode_step(job, block);
  };
  // On a GPU a batch of steps takes about as long as one, so a step does well to wait for others.
  return {rt,
          tasuki::per_block(one_step, block_threads),
          {.name = "decode", .max_size = max_size, .max_delay = std::chrono::microseconds(200)}};
}

}  // namespace paged_cache
