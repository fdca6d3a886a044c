#include "order/fence_map.hpp"

#include <algorithm>

namespace tasuki::detail {
namespace {

/// Ranges that nobody asks about again are swept, faster than new pieces come and a few at a time. So jobs on
/// moving slices keep the map small, and those on the same slices sweep nothing.
constexpr std::size_t swept_per_new_piece = 2;
constexpr std::size_t most_in_a_sweep = 16;

}  // namespace

void fence_map::note_growth(std::size_t pieces_before) noexcept {
  if (const std::size_t now = fences_.pieces(); now > pieces_before)
    to_sweep_ = std::min(now, to_sweep_ + (swept_per_new_piece * (now - pieces_before)));
}

void fence_map::add(byte_range range, fence added) {
  const std::size_t before = fences_.pieces();
  if (added) fences_.update(range, [&](fence_set& known) { known.add(added); });
  note_growth(before);
}

void fence_map::replace(byte_range range, fence only) {
  const std::size_t before = fences_.pieces();
  fence_set one;
  one.add(only);
  fences_.set(range, one);
  note_growth(before);
}

bool fence_map::peek(byte_range range, fence_set& into) const {
  if (to_sweep_ != 0) return false;
  fences_.for_each(range, [&](byte_range /*part*/, const fence_set& known) {
    into.add(known);
    return true;
  });
  return true;
}

bool fence_map::collect(byte_range range, fence_set& into, done_test is_done) {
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
