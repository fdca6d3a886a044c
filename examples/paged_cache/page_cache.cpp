#include "page_cache.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "page_size.hpp"

namespace paged_cache {

std::vector<page> split_into_pages(const tasuki::buffer<entry>& whole) {
  std::vector<page> pages(whole.size() / page_entries);
  for (std::size_t i = 0; i != pages.size(); ++i) pages[i] = whole.slice(i * page_entries, page_entries);
  return pages;
}

page_cache::page_cache(tasuki::runtime& rt, std::vector<page> pages, std::size_t conversations)
    : rt_(rt), free_(std::move(pages)), available_(free_.size()), holdings_(conversations) {}

std::optional<std::vector<page>> page_cache::resume(std::size_t conversation, std::size_t count,
                                                    const std::stop_token& stop) {
  std::unique_lock lock(guard_);
  // All of the turn's pages at once, so that no two conversations can each wait for the other's.
  more_available_.wait(lock, stop, [&] { return available_ >= count; });
  if (stop.stop_requested()) return std::nullopt;
  available_ -= count;
  idle_.remove(conversation);

  holding& mine = holdings_[conversation];
  while (mine.pages.size() < count) {
    if (free_.empty()) {
      swap_out(holdings_[idle_.front()]);
      idle_.pop_front();
    }
    mine.pages.push_back(free_.back());
    free_.pop_back();
  }
  if (mine.on_host) swap_in(mine);
  return mine.pages;
}

void page_cache::suspend(std::size_t conversation) {
  const std::lock_guard lock(guard_);
  idle_.push_back(conversation);
  available_ += holdings_[conversation].pages.size();
  more_available_.notify_all();
}

void page_cache::end(std::size_t conversation) {
  const std::lock_guard lock(guard_);
  available_ += holdings_[conversation].pages.size();
  free_pages(holdings_[conversation]);
  more_available_.notify_all();
}

swap_counts page_cache::swaps() const {
  const std::lock_guard lock(guard_);
  return swaps_;
}

void page_cache::swap_out(holding& idle) {
  // No kernel names this buffer, so it takes no device memory.
  const auto saved = rt_.make_buffer<entry>(idle.pages.size() * page_entries, {.name = "saved pages"});
  rt_.with(reads(idle.pages), overwrites(saved))
      .name("swap out")
      .on_host([](const std::vector<std::span<const entry>>& pages, std::span<entry> to) {
        for (std::size_t i = 0; i != pages.size(); ++i) std::ranges::copy(pages[i], &to[i * page_entries]);
      });
  idle.on_host = saved;
  swaps_.pages_out += idle.pages.size();
  free_pages(idle);
}

void page_cache::swap_in(holding& resumed) {
  const auto targets = std::span(resumed.pages).first(resumed.on_host.size() / page_entries);
  rt_.with(reads(resumed.on_host), overwrites(targets))
      .name("swap in")
      .on_host([](std::span<const entry> from, const std::vector<std::span<entry>>& pages) {
        for (std::size_t i = 0; i != pages.size(); ++i)
          std::ranges::copy(from.subspan(i * page_entries, page_entries), pages[i].begin());
      });
  resumed.on_host = {};  // the job keeps it
  swaps_.pages_in += targets.size();
}

void page_cache::free_pages(holding& owner) {
  free_.insert(free_.end(), owner.pages.begin(), owner.pages.end());
  owner.pages.clear();
}

}  // namespace paged_cache
