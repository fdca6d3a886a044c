#include "order/fence_map.hpp"

namespace tasuki::detail {
namespace {

/// Ranges that nobody asks about again are swept, once there are this many pieces. A job adds up to two pieces
/// for each question, so the sweep outruns it.
constexpr std::size_t pieces_before_sweeping = 256;
constexpr std::size_t pieces_per_sweep = 4;

}  // namespace

void fence_map::add(byte_range range, fence added) {
  if (added) fences_.update(range, [&](fence_set& known) { known.add(added); });
}

void fence_map::replace(byte_range range, fence only) {
  fence_set one;
  one.add(only);
  fences_.set(range, one);
}

bool fence_map::peek(byte_range range, fence_set& into) const {
  if (fences_.pieces() > pieces_before_sweeping) return false;
  fences_.for_each(range, [&](byte_range /*part*/, const fence_set& known) {
    into.add(known);
    return true;
  });
  return true;
}

bool fence_map::collect(byte_range range, fence_set& into, done_test is_done) {
  if (fences_.pieces() > pieces_before_sweeping) {
    const auto sweep = [&](byte_range piece, fence_set& known) {
      known.erase_if(is_done);
      swept_to_ = piece.end < fences_.bytes() ? piece.end : 0;
    };
    fences_.revise({swept_to_, fences_.bytes()}, sweep, pieces_per_sweep);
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
