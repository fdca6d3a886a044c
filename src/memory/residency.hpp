#pragma once

#include <array>
#include <boost/container/small_vector.hpp>
#include <cstdint>

#include "backend/backend.hpp"
#include "base/range_map.hpp"

namespace tasuki::detail {

/// Which copy of which range of a buffer is current. A buffer starts as zeros that are stored nowhere, so that
/// a side can make them for itself and an overwrite never pays for them. Not thread-safe.
///
/// Each side has a map of its own. So a side that lacks nothing is one piece, however the other is cut up.
class residency {
 public:
  explicit residency(std::size_t bytes) noexcept : sides_{range_map<state>(bytes), range_map<state>(bytes)} {}

  struct gap {
    byte_range range;
    bool zeros;  ///< Never written. Otherwise the other side has the data.
  };
  using gaps = boost::container::small_vector<gap, 2>;

  /// The parts of the range that are not current on that side.
  [[nodiscard]] gaps missing(byte_range range, side where) const {
    gaps found;
    of(where).for_each(range, [&](byte_range part, state known) {
      if (known != state::current) found.push_back({part, known == state::lacks_zeros});
      return true;
    });
    return found;
  }

  /// A gap has been filled on that side; the other side stays as it is.
  void filled(byte_range range, side where) { of(where).set(range, state::current); }

  /// That side now has the only current copy.
  void written(byte_range range, side where) {
    filled(range, where);
    of(opposite(where)).set(range, state::lacks_data);
  }

  /// The device has lost its copy, which was not the only one.
  void evicted(byte_range range) {
    of(side::host).for_each(range, [&](byte_range part, state on_host) {
      of(side::device).set(part, on_host == state::lacks_zeros ? state::lacks_zeros : state::lacks_data);
      return true;
    });
  }

  /// Whether that side has the only current copy of all the range.
  [[nodiscard]] bool is_written(byte_range range, side where) const {
    bool only = true;
    of(opposite(where)).for_each(range, [&](byte_range /*part*/, state known) {
      return only = known == state::lacks_data;
    });
    return only;
  }

  [[nodiscard]] bool all_current(side where) const noexcept { return of(where).is_all(state::current); }
  [[nodiscard]] bool all_written(side where) const noexcept {
    return of(opposite(where)).is_all(state::lacks_data);
  }

 private:
  enum class state : std::uint8_t { lacks_zeros, lacks_data, current };

  range_map<state>& of(side where) noexcept { return sides_[static_cast<std::size_t>(where)]; }
  [[nodiscard]] const range_map<state>& of(side where) const noexcept {
    return sides_[static_cast<std::size_t>(where)];
  }

  std::array<range_map<state>, 2> sides_;
};

}  // namespace tasuki::detail
