#include "reference.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace paged_cache {
namespace {

transcript run_sequentially(const traffic& load, std::size_t conversation) {
  std::vector<entry> history = make_prefix();
  transcript said;
  for (std::size_t turn = 0; turn != load.turns; ++turn) {
    token input = user_token(conversation, turn);
    for (std::size_t i = 0; i != load.reply_tokens; ++i) {
      const packed_vector query = query_for(input, history.size());
      history.push_back(entry_for(input, history.size()));
      attention sums{};
      for (const entry& each : history) sums.attend(query, each);
      input = said.emplace_back(sums.predict()).next;
    }
  }
  return said;
}

}  // namespace

void check_transcripts(const traffic& load, const std::vector<transcript>& served) {
  for (std::size_t conversation = 0; conversation != load.conversations; ++conversation) {
    const transcript expected = run_sequentially(load, conversation);
    const transcript& found = served.at(conversation);
    if (found == expected) continue;
    const auto step = std::ranges::mismatch(found, expected).in1 - found.begin();
    throw std::runtime_error("mismatch: conversation " + std::to_string(conversation) +
                             " differs from the sequential run at step " + std::to_string(step));
  }
}

}  // namespace paged_cache
