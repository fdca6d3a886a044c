#pragma once

#include <condition_variable>
#include <cstddef>
#include <list>
#include <mutex>
#include <optional>
#include <stop_token>
#include <tasuki/runtime.hpp>
#include <vector>

#include "model.hpp"

namespace paged_cache {

/// A slice of the arena.
using page = tasuki::buffer<entry>;

/// Cuts a buffer into pages.
std::vector<page> split_into_pages(const tasuki::buffer<entry>& whole);

struct swap_counts {
  std::size_t pages_out = 0;
  std::size_t pages_in = 0;
};

/// Decides which conversation has which pages. When it needs more, it moves the conversation that has been idle
/// longest to the host. Thread-safe.
///
/// It never waits for a copy, and gives a page away while the copy out of it is still queued. That is safe
/// because the runtime orders the uses of each slice.
class page_cache {
 public:
  page_cache(tasuki::runtime& rt, std::vector<page> pages, std::size_t conversations);

  /// Makes an idle conversation active, and gives it `count` pages that begin with its entries so far. `count`
  /// must not fall from one turn to the next. Waits while active conversations hold too many pages, and gives
  /// nothing after a stop request. If it throws, the conversation stays active.
  std::optional<std::vector<page>> resume(std::size_t conversation, std::size_t count,
                                          const std::stop_token& stop);

  /// Makes an active conversation idle, so that others may take its pages.
  void suspend(std::size_t conversation);

  /// Frees the pages of an active conversation that is over.
  void end(std::size_t conversation);

  [[nodiscard]] swap_counts swaps() const;

 private:
  /// A conversation's entries are in just one of these.
  struct holding {
    std::vector<page> pages;
    tasuki::buffer<entry> on_host;
  };

  // These need the lock.
  void swap_out(holding& idle);
  void swap_in(holding& resumed);
  void free_pages(holding& owner);

  tasuki::runtime& rt_;
  mutable std::mutex guard_;
  std::condition_variable_any more_available_;
  std::vector<page> free_;
  std::size_t available_;  ///< Pages that are free, or belong to an idle conversation.
  std::vector<holding> holdings_;
  std::list<std::size_t> idle_;  ///< Those that have pages, the longest idle first.
  swap_counts swaps_;
};

}  // namespace paged_cache
