// Many conversations share one arena of attention pages. Start reading at server.cpp.

#include <exception>
#include <iostream>
#include <stdexcept>
#include <tasuki/runtime.hpp>

#include "arguments.hpp"
#include "page_size.hpp"
#include "reference.hpp"
#include "server.hpp"

namespace paged_cache {
namespace {

void serve_and_check(const arguments& given) {
  const traffic& load = given.load;
  tasuki::runtime rt;
  const report done = serve(rt, load, given.threads, given.pages);
  check_transcripts(load, done.transcripts);

  const tasuki::statistics counts = rt.stats();
  std::cout << "backend:       " << to_string(rt.backend()) << " (" << rt.device_name() << ")\n"
            << "conversations: " << load.conversations << ", which fill "
            << load.conversations * pages_for(load.steps_per_conversation()) << " pages, in an arena of "
            << given.pages << '\n'
            << "steps:         " << counts.batched_jobs << " in " << counts.batches << " batches, no mismatch\n"
            << "pages swapped: " << done.swaps.pages_out << " out, " << done.swaps.pages_in << " in\n"
            << std::flush;
  if (!std::cout) throw std::runtime_error("cannot write the summary");
}

}  // namespace
}  // namespace paged_cache

int main(int argc, char** argv) {
  try {
    paged_cache::serve_and_check(paged_cache::parse_arguments(argc, argv));
    return 0;
  } catch (const std::exception& failure) {
    std::cerr << "paged_cache: " << failure.what() << '\n';
    return 1;
  }
}
