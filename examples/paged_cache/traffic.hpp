#pragma once

// What the users say. The server and the sequential run both answer it.

#include <cstddef>
#include <vector>

#include "model.hpp"

namespace paged_cache {

/// Every conversation follows the same prefix. In each turn the user says one token, and the model replies.
struct traffic {
  std::size_t conversations = 32;
  std::size_t turns = 4;
  std::size_t reply_tokens = 20;

  /// Each step adds one entry to its conversation, and predicts one token.
  [[nodiscard]] std::size_t steps_per_conversation() const { return turns * reply_tokens; }
};

inline constexpr std::size_t prefix_tokens = 64;

/// The entries of the system prompt.
inline std::vector<entry> make_prefix() {
  std::vector<entry> prefix(prefix_tokens);
  for (std::size_t i = 0; i != prefix.size(); ++i)
    prefix[i] = entry_for(static_cast<token>(scramble(i) % vocabulary), i);
  return prefix;
}

inline token user_token(std::size_t conversation, std::size_t turn) {
  return static_cast<token>(scramble(scramble(conversation) + turn) % vocabulary);
}

/// One conversation's predictions, in order.
using transcript = std::vector<prediction>;

}  // namespace paged_cache
