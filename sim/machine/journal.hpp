#pragma once

// What has happened in the schedule: its last steps in words, and a hash of all.

#include <cstddef>
#include <cstdint>

namespace sim {

inline constexpr std::size_t journal_capacity = 4096;

void clear_journal() noexcept;

/// Says that the running thread does this. The text must be a literal, and a `#` in it stands for the number.
void note(const char* text, std::uint64_t number = 0) noexcept;

std::uint64_t journal_digest() noexcept;
void print_journal(std::size_t last_steps);

}  // namespace sim
