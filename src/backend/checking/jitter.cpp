#include "backend/checking/jitter.hpp"

#include <algorithm>

namespace tasuki::detail {
namespace {

using std::chrono::microseconds;
using std::chrono::nanoseconds;

constexpr int streams_per_storm = 4;
constexpr microseconds between_releases(400);

}  // namespace

nanoseconds jitter::up_to(nanoseconds most) {
  return nanoseconds(1 + (random_() % static_cast<std::uint64_t>(most.count())));
}

nanoseconds jitter::for_thread() {
  const lock_guard lock(guard_);
  return one_in(32) ? up_to(microseconds(100)) : nanoseconds(0);
}

nanoseconds jitter::for_stream(stream_id stream, time_point now) {
  const lock_guard lock(guard_);
  if (one_in(256) && now >= storm_end_) {
    releases_.clear();
    stalled_.clear();
    for (int i = 1; i <= streams_per_storm; ++i) releases_.push_back(now + i * between_releases);
    storm_end_ = releases_.back();
    std::ranges::shuffle(releases_, random_);
  }
  if (now < storm_end_ && !releases_.empty() && std::ranges::count(stalled_, stream) == 0) {
    stalled_.push_back(stream);
    const time_point release = releases_.back();
    releases_.pop_back();
    return std::max(release - now, nanoseconds(0));
  }
  return one_in(8) ? up_to(microseconds(200)) : nanoseconds(0);
}

}  // namespace tasuki::detail
