#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace tasuki::detail {

/// The `count`th step of a *timeline*, which is anything that does one thing after another. Steps count from 1.
struct moment {
  std::size_t timeline = 0;
  std::uint64_t count = 0;
};

/// What is known to have happened: for each timeline, how many of its steps.
class vector_clock {
 public:
  [[nodiscard]] std::size_t timelines() const noexcept { return counts_.size(); }
  [[nodiscard]] std::uint64_t count(std::size_t timeline) const noexcept {
    return timeline < counts_.size() ? counts_[timeline] : 0;
  }
  [[nodiscard]] bool includes(moment step) const noexcept { return count(step.timeline) >= step.count; }

  /// The same, but with that step's timeline ending just before it. The step must be included.
  [[nodiscard]] vector_clock before(moment step) const {
    vector_clock earlier = *this;
    earlier.counts_[step.timeline] = step.count - 1;
    return earlier;
  }

  void include(moment step) {
    if (counts_.size() <= step.timeline) counts_.resize(step.timeline + 1);
    counts_[step.timeline] = std::max(counts_[step.timeline], step.count);
  }

  void join(const vector_clock& other) {
    if (counts_.size() < other.counts_.size()) counts_.resize(other.counts_.size());
    std::ranges::transform(other.counts_, counts_, counts_.begin(),
                           [](std::uint64_t a, std::uint64_t b) { return std::max(a, b); });
  }

 private:
  std::vector<std::uint64_t> counts_;
};

}  // namespace tasuki::detail
