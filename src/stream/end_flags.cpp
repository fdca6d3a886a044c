#include "stream/end_flags.hpp"

#include <algorithm>
#include <atomic>
#include <span>

namespace tasuki::detail {

end_flags::verdict end_flags::about(std::uint64_t sequence) const noexcept {
  const std::uint64_t expected = expected_.load();
  if (expected / (capacity + 1) != sequence) return verdict::unknown;
  // A later kernel writes higher numbers, and begins only when this one has ended.
  const auto is_up = [&](std::uint64_t& word) { return std::atomic_ref(word).load() >= sequence; };
  return std::ranges::all_of(std::span(words_, expected % (capacity + 1)), is_up) ? verdict::ended
                                                                                  : verdict::running;
}

}  // namespace tasuki::detail
