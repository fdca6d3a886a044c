#include "order/fence_map.hpp"

#include <algorithm>

namespace tasuki::detail {
namespace {

/// Ranges that nobody asks about again are swept, faster than new pieces come and a few at a time. So jobs on
/// moving slices keep the map small, and those on the same slices sweep nothing.
constexpr std::size_t swept_per_new_piece = 2;
constexpr std::size_t most_in_a_sweep = 16;

template <class List, class Predicate>
void erase_where(List& all, Predicate unwanted) {
  all.erase(std::remove_if(all.begin(), all.end(), unwanted), all.end());
}

}  // namespace

void fence_map::note_growth(std::size_t pieces_before) noexcept {
  if (const std::size_t now = fences_.pieces(); now > pieces_before)
    to_sweep_ = std::min(now, to_sweep_ + (swept_per_new_piece * (now - pieces_before)));
}

void fence_map::add_to_tree(byte_range range, fence added) {
  const std::size_t before = fences_.pieces();
  fences_.update(range, [&](fence_set& known) { known.add(added); });
  note_growth(before);
}

void fence_map::move_to_tree() {
  for (const listed& each : few_) add_to_tree(each.range, each.end);
  few_.clear();
}

void fence_map::add(byte_range range, fence added) {
  if (!added || range.empty()) return;
  for (listed& each : few_) {
    if (each.range != range || each.end.slot() != added.slot()) continue;
    each.end = std::max(each.end, added);
    return;
  }
  if (few_.size() == decltype(few_)::static_capacity) move_to_tree();
  fences_.is_all({}) ? few_.push_back({range, added}) : add_to_tree(range, added);
}

void fence_map::replace(byte_range range, fence only) {
  erase_where(few_, [&](const listed& each) { return range.contains(each.range); });
  if (std::ranges::any_of(few_, [&](const listed& each) { return each.range.overlaps(range); })) move_to_tree();
  if (fences_.is_all({})) return add(range, only);
  const std::size_t before = fences_.pieces();
  fence_set one;
  one.add(only);
  fences_.set(range, one);
  note_growth(before);
}

bool fence_map::peek(byte_range range, fence_set& into) const {
  if (to_sweep_ != 0) return false;
  for (const listed& each : few_) {
    if (each.range.overlaps(range)) into.add(each.end);
  }
  fences_.for_each(range, [&](byte_range /*part*/, const fence_set& known) {
    into.add(known);
    return true;
  });
  return true;
}

bool fence_map::collect(byte_range range, fence_set& into, done_test is_done) {
  erase_where(few_, [&](const listed& each) { return is_done(each.end); });
  const auto is_on_a_part = [&](const listed& each) {
    return each.range.overlaps(range) && !each.range.contains(range);
  };
  if (std::ranges::any_of(few_, is_on_a_part)) move_to_tree();
  if (fences_.is_all({})) {
    to_sweep_ = 0;
    return peek(range, into);
  }

  if (const std::size_t pieces = std::min(to_sweep_, most_in_a_sweep); pieces != 0) {
    to_sweep_ -= pieces;
    const auto sweep = [&](byte_range piece, fence_set& known) {
      known.erase_if(is_done);
      swept_to_ = piece.end < fences_.bytes() ? piece.end : 0;
    };
    fences_.revise({swept_to_, fences_.bytes()}, sweep, pieces);
  }
  bool alike = true;
  bool is_first = true;
  fence_set found;
  fences_.revise(range, [&](byte_range /*piece*/, fence_set& known) {
    known.erase_if(is_done);
    alike = alike && (std::exchange(is_first, false) || known == found);
    found.add(known);
  });
  into.add(found);
  return alike;
}

}  // namespace tasuki::detail
