#include "memory/residency.hpp"

#include <algorithm>
#include <boost/icl/interval_map.hpp>
#include <boost/icl/right_open_interval.hpp>
#include <utility>

namespace tasuki::detail {
namespace {

namespace icl = boost::icl;
using interval = icl::right_open_interval<std::size_t>;

constexpr std::uint8_t host_bit = 1;
constexpr std::uint8_t device_bit = 2;
constexpr std::uint8_t never_written = 4;

std::uint8_t on(side where) { return where == side::host ? host_bit : device_bit; }

}  // namespace

struct residency::pieces {
  using piece = std::pair<byte_range, state>;

  /// The pieces cut to the range.
  [[nodiscard]] boost::container::small_vector<piece, 4> within(byte_range range) const {
    boost::container::small_vector<piece, 4> found;
    for (auto [at, end] = map.equal_range(interval(range.begin, range.end)); at != end; ++at) {
      found.push_back(
          {{std::max(range.begin, at->first.lower()), std::min(range.end, at->first.upper())}, at->second});
    }
    return found;
  }

  void set(byte_range range, state value) { map.set({interval(range.begin, range.end), value}); }

  icl::interval_map<std::size_t, state, icl::partial_enricher, std::less, icl::inplace_identity,
                    icl::inter_section, interval>
      map;
};

residency::residency(std::size_t bytes) noexcept : bytes_(bytes), whole_(never_written) {}
residency::~residency() = default;

residency::gaps residency::missing(byte_range range, side where) const {
  gaps found;
  const auto consider = [&](byte_range part, state value) {
    if ((value & on(where)) == 0) found.push_back({part, (value & never_written) != 0});
  };
  if (range.empty()) return found;
  if (pieces_) {
    for (const auto& [part, value] : pieces_->within(range)) consider(part, value);
  } else {
    consider(range, whole_);
  }
  return found;
}

void residency::filled(byte_range range, side where) { change(range, UINT8_MAX, on(where)); }

void residency::written(byte_range range, side where) { change(range, 0, on(where)); }

bool residency::all_current(side where) const noexcept { return !pieces_ && (whole_ & on(where)) != 0; }

bool residency::all_written(side where) const noexcept { return !pieces_ && whole_ == on(where); }

void residency::change(byte_range range, state keep, state add) {
  const auto changed = [&](state before) { return static_cast<state>((before & keep) | add); };
  if (range.empty()) return;
  if (!pieces_) {
    if (range.size() == bytes_) whole_ = changed(whole_);
    if (changed(whole_) == whole_) return;
    pieces_ = std::make_unique<pieces>();
    pieces_->set({0, bytes_}, whole_);
  }
  for (const auto& [part, value] : pieces_->within(range)) {
    if (changed(value) != value) pieces_->set(part, changed(value));
  }
  if (pieces_->map.iterative_size() == 1) {
    whole_ = pieces_->map.begin()->second;
    pieces_.reset();
  }
}

}  // namespace tasuki::detail
