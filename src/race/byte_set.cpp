#include "race/byte_set.hpp"

#include <algorithm>
#include <bit>

namespace tasuki::race {
namespace {

using run = byte_set::run;
constexpr std::size_t line = byte_set::line_bytes;
constexpr std::uint64_t whole_line = ~std::uint64_t{0};

void append(std::vector<run>& runs, run next) {
  if (next.pattern == 0 || next.lines.empty()) return;
  if (!runs.empty() && runs.back().lines.end == next.lines.begin && runs.back().pattern == next.pattern) {
    runs.back().lines.end = next.lines.end;
  } else {
    runs.push_back(next);
  }
}

/// The first run from `at` on that ends after the address.
template <class Iterator>
Iterator skip_to(Iterator at, Iterator end, std::size_t address) {
  if (at == end || at->lines.end > address) return at;
  return std::partition_point(at, end, [&](const run& each) { return each.lines.end <= address; });
}

}  // namespace

void byte_set::builder::add_line(std::size_t address, std::uint64_t pattern) {
  append(runs_, {{address, address + line}, pattern});
}

void byte_set::builder::add(byte_range bytes) {
  if (bytes.empty()) return;
  const std::size_t first = bytes.begin / line * line;
  const std::size_t last = (bytes.end - 1) / line * line;
  const std::uint64_t head = whole_line << (bytes.begin - first);
  const std::uint64_t tail = whole_line >> (last + line - bytes.end);
  if (first == last) return add_line(first, head & tail);
  add_line(first, head);
  append(runs_, {{first + line, last}, whole_line});
  add_line(last, tail);
}

void byte_set::builder::add(const byte_set& other) {
  runs_.insert(runs_.end(), other.runs_.begin(), other.runs_.end());
}

byte_set byte_set::builder::finish() {
  std::ranges::sort(runs_, {}, [](const run& each) { return each.lines.begin; });
  byte_set made;
  std::vector<run> open;  // those that cover `at`
  std::size_t at = 0;
  for (auto next = runs_.begin(); next != runs_.end() || !open.empty();) {
    if (open.empty()) at = next->lines.begin;
    for (; next != runs_.end() && next->lines.begin == at; ++next) open.push_back(*next);
    run joined{{at, next != runs_.end() ? next->lines.begin : SIZE_MAX}, 0};
    for (const run& each : open) {
      joined.lines.end = std::min(joined.lines.end, each.lines.end);
      joined.pattern |= each.pattern;
    }
    append(made.runs_, joined);
    at = joined.lines.end;
    std::erase_if(open, [&](const run& each) { return each.lines.end == at; });
  }
  runs_.clear();
  return made;
}

byte_set::byte_set(byte_range bytes) {
  builder all;
  all.add(bytes);
  *this = all.finish();
}

std::size_t byte_set::size() const noexcept {
  std::size_t bytes = 0;
  for (const run& each : runs_)
    bytes += each.lines.size() / line * static_cast<std::size_t>(std::popcount(each.pattern));
  return bytes;
}

byte_range byte_set::extent() const noexcept {
  if (empty()) return {};
  return {runs_.front().lines.begin + static_cast<std::size_t>(std::countr_zero(runs_.front().pattern)),
          runs_.back().lines.end - static_cast<std::size_t>(std::countl_zero(runs_.back().pattern))};
}

template <class Visit>
void byte_set::for_each_shared(const byte_set& other, Visit visit) const {
  auto own = runs_.begin();
  auto its = other.runs_.begin();
  while (own != runs_.end() && its != other.runs_.end()) {
    const byte_range both{std::max(own->lines.begin, its->lines.begin),
                          std::min(own->lines.end, its->lines.end)};
    if (both.begin < both.end && !visit(both, own->pattern, its->pattern)) return;
    const std::size_t done = std::max(both.begin, both.end);
    own = skip_to(own, runs_.end(), done);
    its = skip_to(its, other.runs_.end(), done);
  }
}

bool byte_set::meets(const byte_set& other) const {
  bool met = false;
  for_each_shared(other, [&](byte_range /*lines*/, std::uint64_t own, std::uint64_t its) {
    met = (own & its) != 0;
    return !met;
  });
  return met;
}

byte_set byte_set::operator&(const byte_set& other) const {
  byte_set common;
  for_each_shared(other, [&](byte_range lines, std::uint64_t own, std::uint64_t its) {
    append(common.runs_, {lines, own & its});
    return true;
  });
  return common;
}

byte_set byte_set::operator|(const byte_set& other) const {
  if (empty() || other.empty()) return empty() ? other : *this;
  builder both;
  both.add(*this);
  both.add(other);
  return both.finish();
}

byte_set byte_set::operator-(const byte_set& other) const {
  byte_set rest;
  auto its = other.runs_.begin();
  for (const run& own : runs_) {
    for (std::size_t at = own.lines.begin; at != own.lines.end;) {
      its = skip_to(its, other.runs_.end(), at);
      run part{{at, own.lines.end}, own.pattern};
      if (its != other.runs_.end()) {
        const bool covered = its->lines.begin <= at;
        part.lines.end = std::min(part.lines.end, covered ? its->lines.end : its->lines.begin);
        if (covered) part.pattern &= ~its->pattern;
      }
      append(rest.runs_, part);
      at = part.lines.end;
    }
  }
  return rest;
}

}  // namespace tasuki::race
