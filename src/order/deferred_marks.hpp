#pragma once

#include <memory>

#include "order/failure_map.hpp"

namespace tasuki::detail {

/// Any number of changes to a `failure_map`, kept as what they come to for each range. Not thread-safe.
class deferred_marks {
 public:
  /// With a null cause it clears the range.
  deferred_marks(byte_range range, const failure_ptr& cause);
  deferred_marks(const deferred_marks&) = delete;
  deferred_marks& operator=(const deferred_marks&) = delete;
  ~deferred_marks();

  /// Takes in the changes that come just after these. It costs what the smaller of the two holds.
  void absorb(deferred_marks& later);

  void apply_to(failure_map& failures) const;

 private:
  struct ranges;
  std::unique_ptr<ranges> ranges_;
};

}  // namespace tasuki::detail
