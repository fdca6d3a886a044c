#include "sync/polling.hpp"

namespace tasuki::detail {
namespace {

struct yields {
  time_point not_before{};
  bool last_was_taken = false;
};

}  // namespace

bool yield_if_wise(time_point now) noexcept {
  constexpr std::chrono::microseconds two_switches(2);
  constexpr std::chrono::milliseconds time_slice(2);
  constexpr std::chrono::milliseconds abstention(50);
  auto& own = per_thread<yields>();
  if (now < own.not_before) return false;
  yield_core();
  const time_point back = clock::now();
  own.last_was_taken = back - now > two_switches;
  if (back - now > time_slice) own.not_before = back + abstention;
  return true;
}

bool core_is_shared() noexcept { return per_thread<yields>().last_was_taken; }

}  // namespace tasuki::detail
