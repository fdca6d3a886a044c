#include "order/deferred_marks.hpp"

#include <boost/icl/interval_map.hpp>
#include <boost/icl/right_open_interval.hpp>
#include <utility>
#include <vector>

namespace tasuki::detail {

struct deferred_marks::ranges {
  /// First the clearing, then the mark.
  struct change {
    bool clears = false;
    failure_ptr cause;

    bool operator==(const change&) const = default;

    [[nodiscard]] change then(const change& later) const {
      return later.clears ? later : change{clears, cause ? cause : later.cause};
    }
  };

  using bytes = boost::icl::right_open_interval<std::size_t>;

  boost::icl::interval_map<std::size_t, change, boost::icl::partial_absorber, std::less,
                           boost::icl::inplace_identity, boost::icl::inter_section, bytes>
      map;
};

deferred_marks::deferred_marks(byte_range range, const failure_ptr& cause)
    : ranges_(std::make_unique<ranges>()) {
  ranges_->map.set({ranges::bytes(range.begin, range.end), {.clears = !cause, .cause = cause}});
}

deferred_marks::~deferred_marks() = default;

void deferred_marks::absorb(deferred_marks& later) {
  const bool swapped = later.ranges_->map.iterative_size() > ranges_->map.iterative_size();
  if (swapped) ranges_.swap(later.ranges_);
  for (const auto& [range, added] : later.ranges_->map) {
    std::vector<std::pair<ranges::bytes, ranges::change>> results{{range, added}};
    for (auto [known, end] = ranges_->map.equal_range(range); known != end; ++known)
      results.emplace_back(known->first & range,
                           swapped ? added.then(known->second) : known->second.then(added));
    for (const auto& each : results) ranges_->map.set(each);
  }
}

void deferred_marks::apply_to(failure_map& failures) const {
  for (const auto& [range, change] : ranges_->map) {
    if (change.clears) failures.clear({range.lower(), range.upper()});
    if (change.cause) failures.mark({range.lower(), range.upper()}, change.cause);
  }
}

}  // namespace tasuki::detail
