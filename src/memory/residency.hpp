#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <memory>

#include "backend/backend.hpp"
#include "base/byte_range.hpp"

namespace tasuki::detail {

/// Which copy of which range of a buffer is current. A buffer starts as zeros that are stored nowhere, so that
/// a side can make them for itself and an overwrite never pays for them. Not thread-safe.
class residency {
 public:
  explicit residency(std::size_t bytes) noexcept;
  residency(const residency&) = delete;
  residency& operator=(const residency&) = delete;
  ~residency();

  struct gap {
    byte_range range;
    bool zeros;  ///< Never written. Otherwise the other side has the data.
  };
  using gaps = boost::container::small_vector<gap, 2>;

  /// The parts of the range that are not current on that side.
  [[nodiscard]] gaps missing(byte_range range, side where) const;

  /// A gap has been filled on that side; the other side stays as it is.
  void filled(byte_range range, side where);

  /// That side now has the only current copy.
  void written(byte_range range, side where);

  [[nodiscard]] bool all_current(side where) const noexcept;
  [[nodiscard]] bool all_written(side where) const noexcept;

 private:
  using state = std::uint8_t;
  struct pieces;

  /// Each byte's state becomes `(state & keep) | add`.
  void change(byte_range range, state keep, state add);

  std::size_t bytes_;
  // NOLINTNEXTLINE(modernize-use-default-member-init): the states are private to residency.cpp
  state whole_;                     // valid while there are no pieces, which is the common case
  std::unique_ptr<pieces> pieces_;  // covers the whole buffer
};

}  // namespace tasuki::detail
