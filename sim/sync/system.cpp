// Takes the place of src/sync/system.cpp.

#include "sync/system.hpp"

#include "machine/scheduler.hpp"

namespace tasuki::detail {

time_point coarse_now() noexcept { return sim::now(); }

void futex_wait(atomic<std::uint32_t>& word, std::uint32_t value, time_point deadline, bool /*cancellable*/) {
  sim::before_access(&word);
  if (word.peek() == value) sim::sleep_on(&word, deadline);
}

void futex_wake(atomic<std::uint32_t>& word, int threads) noexcept { sim::wake(&word, threads); }

void sleep_for(duration length) noexcept { sim::nap(length); }

void yield_core() noexcept { sim::yield(); }

std::size_t own_core() noexcept { return sim::self(); }

}  // namespace tasuki::detail
