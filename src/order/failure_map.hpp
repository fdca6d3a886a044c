#pragma once

#include <memory>

#include "base/byte_range.hpp"
#include "base/failure.hpp"

namespace tasuki::detail {

/// Which ranges of a buffer a failure has left unusable, and why. Not thread-safe.
class failure_map {
 public:
  failure_map() noexcept;
  failure_map(const failure_map&) = delete;
  failure_map& operator=(const failure_map&) = delete;
  ~failure_map();

  [[nodiscard]] bool empty() const noexcept { return ranges_ == nullptr; }

  /// Bytes that are marked already keep their first cause.
  void mark(byte_range range, const failure_ptr& cause);
  void clear(byte_range range);

  /// The cause for some byte of the range, or null.
  [[nodiscard]] failure_ptr find(byte_range range) const;

 private:
  struct ranges;
  std::unique_ptr<ranges> ranges_;
};

}  // namespace tasuki::detail
