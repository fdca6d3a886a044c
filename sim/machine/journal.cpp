#include "machine/journal.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <string>

#include "machine/chance.hpp"
#include "machine/scheduler.hpp"

namespace sim {
namespace {

struct entry {
  nanoseconds::rep time;
  thread_id thread;
  const char* text;
  std::uint64_t number;
};

std::array<entry, journal_capacity> entries;
std::size_t entries_made = 0;
std::uint64_t hash_of_entries = 0;

}  // namespace

void clear_journal() noexcept {
  entries_made = 0;
  hash_of_entries = 0;
}

void note(const char* text, std::uint64_t number) noexcept {
  entries[entries_made++ % journal_capacity] = {(now() - dawn).count(), self(), text, number};
  hash_of_entries = mix(mix(hash_of_entries, number), (steps() * max_threads) + self());
}

std::uint64_t journal_digest() noexcept { return hash_of_entries; }

void print_journal(std::size_t last_steps) {
  for (std::size_t i = entries_made - std::min(last_steps, entries_made); i != entries_made; ++i) {
    const entry& each = entries[i % journal_capacity];
    std::string text = each.text;
    if (const std::size_t at = text.find('#'); at != std::string::npos)
      text.replace(at, 1, std::to_string(each.number));
    const std::chrono::duration<double, std::milli> time = nanoseconds(each.time);
    std::printf("  %10.3f ms  thread %zu (%s) %s\n", time.count(), each.thread, name_of(each.thread),
                text.c_str());
  }
}

}  // namespace sim
