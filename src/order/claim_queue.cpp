#include "order/claim_queue.hpp"

#include <iterator>
#include <utility>

namespace tasuki::detail {
namespace {

byte_range span_of_writes(const claim& part) {
  byte_range span{SIZE_MAX, 0};
  for (const buffer_access& each : part.accesses) {
    if (each.writes()) span = {std::min(span.begin, each.range.begin), std::max(span.end, each.range.end)};
  }
  return span;
}

bool has_a_read(const claim& part) { return !std::ranges::all_of(part.accesses, &buffer_access::writes); }

}  // namespace

void claim_queue::add(claim& added) {
  ++size_;
  if (added.whole) [[likely]]
    return whole_.push_back(added);
  add_part(added);
}

[[gnu::noinline]] void claim_queue::add_part(claim& added) {
  if (added.is_void()) return void_.push_back(added);
  if (added.exclusive) writing_.add(added, span_of_writes(added), added.place);
  if (has_a_read(added)) reading_.add(added, added.range, added.place);
}

claim* claim_queue::remove(claim& ended) noexcept {
  --size_;
  if (!ended.whole) [[unlikely]] {
    remove_part(ended);
    return nullptr;  // a part is the blocker only of those that have passed the whole claims
  }
  const auto next = whole_.erase(whole_.iterator_to(ended));
  return next == whole_.begin() ? nullptr : &*std::prev(next);
}

[[gnu::noinline]] void claim_queue::remove_part(claim& ended) noexcept {
  if (ended.is_void()) return static_cast<void>(void_.erase(void_.iterator_to(ended)));
  if (ended.exclusive) writing_.remove(span_of_writes(ended), ended.place);
  if (has_a_read(ended)) reading_.remove(ended.range, ended.place);
}

[[gnu::noinline]] claim* claim_queue::find_blocker(claim& waiting, std::uint64_t place,
                                                   claim* whole_before) const noexcept {
  if (waiting.is_void()) return nullptr;
  // A whole read waits for the last whole write before it, if there is one.
  if (whole_before != nullptr && !conflicts(*whole_before, all_bytes, waiting.exclusive))
    whole_before = whole_before->blocker;
  if (whole_before != nullptr && whole_before->whole) return whole_before;
  if (writing_.empty() && reading_.empty()) return nullptr;
  const bool from_front = std::exchange(waiting.looks_from_front, !waiting.looks_from_front);
  for (const buffer_access& each : waiting.accesses) {
    if (claim* const found = find_part(each.range, each.writes(), place, from_front)) return found;
  }
  return nullptr;
}

/// One before that place that is not whole, and conflicts with such an access.
claim* claim_queue::find_part(byte_range range, bool writes, std::uint64_t before,
                              bool from_front) const noexcept {
  const auto search = [&](const range_index<claim>& among) {
    const auto is_in_the_way = [&](const claim& each) { return conflicts(each, range, writes); };
    if (!from_front) return among.newest(range, before, is_in_the_way);
    claim* found = nullptr;
    among.for_each(range, before,
                   [&](claim& each) { return (found = is_in_the_way(each) ? &each : nullptr) == nullptr; });
    return found;
  };
  claim* const writer = search(writing_);
  claim* const reader = writes ? search(reading_) : nullptr;
  return writer == nullptr || (reader != nullptr && reader->place > writer->place) ? reader : writer;
}

bool claim_queue::has_any_before(byte_range range, std::uint64_t place) const noexcept {
  return (!whole_.empty() && whole_.front().place < place) || find_part(range, true, place, true) != nullptr;
}

std::vector<const claim*> claim_queue::list(const filter& wanted) const {
  std::vector<const claim*> found;
  const auto take = [&](const claim& each) {
    if (found.size() == wanted.most || each.place >= wanted.before) return false;
    found.push_back(&each);
    return true;
  };
  static_cast<void>(std::ranges::all_of(whole_, take));
  // As many again, or whole claims that wait would hide the parts that they wait for.
  std::vector<const claim*> whole = std::exchange(found, {});
  writing_.for_each(wanted.range, wanted.before, take);
  reading_.for_each(wanted.range, wanted.before, take);
  if (wanted.range == all_bytes) static_cast<void>(std::ranges::all_of(void_, take));
  if (found.empty()) return whole;
  found.insert(found.end(), whole.begin(), whole.end());
  std::ranges::sort(found, {}, &claim::place);
  found.erase(std::ranges::unique(found).begin(), found.end());
  found.resize(std::min(found.size(), wanted.most));
  return found;
}

}  // namespace tasuki::detail
