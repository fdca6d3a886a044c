#include "order/failure_map.hpp"

#include <boost/icl/interval_map.hpp>
#include <boost/icl/right_open_interval.hpp>

namespace tasuki::detail {
namespace {

namespace icl = boost::icl;
using interval = icl::right_open_interval<std::size_t>;

}  // namespace

struct failure_map::ranges {
  icl::interval_map<std::size_t, failure_ptr, icl::partial_absorber, std::less, icl::inplace_identity,
                    icl::inter_section, interval>
      map;
};

failure_map::failure_map() noexcept = default;
failure_map::~failure_map() = default;

void failure_map::mark(byte_range range, const failure_ptr& cause) {
  if (range.empty()) return;
  if (empty()) ranges_ = std::make_unique<ranges>();
  ranges_->map.insert({interval(range.begin, range.end), cause});
}

void failure_map::clear(byte_range range) {
  if (empty() || range.empty()) return;
  ranges_->map.erase(interval(range.begin, range.end));
  if (ranges_->map.empty()) ranges_.reset();
}

failure_ptr failure_map::find(byte_range range) const {
  if (empty() || range.empty()) return nullptr;
  const auto found = ranges_->map.find(interval(range.begin, range.end));
  return found == ranges_->map.end() ? nullptr : found->second;
}

}  // namespace tasuki::detail
