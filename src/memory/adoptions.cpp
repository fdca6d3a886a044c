#include "memory/adoptions.hpp"

#include <map>

namespace tasuki::detail::adoptions {
namespace {

struct list {
  mutex guard;
  std::map<std::uintptr_t, tracked_buffer*> by_end;  // none of them overlap
};

byte_range addresses_of(tracked_buffer& adopted) noexcept {
  const auto begin = reinterpret_cast<std::uintptr_t>(adopted.data.home(side::device).data());
  return {begin, begin + adopted.data.bytes()};
}

}  // namespace

buffer_ptr try_add(tracked_buffer& adopted) {
  const byte_range wanted = addresses_of(adopted);
  if (wanted.empty()) return nullptr;
  auto& [guard, by_end] = immortal<list>();
  const lock_guard lock(guard);
  auto next = by_end.upper_bound(wanted.begin);
  while (next != by_end.end() && addresses_of(*next->second).overlaps(wanted)) {
    if (next->second->try_retain()) return {next->second, false};
    next = by_end.erase(next);  // its destructor is waiting to do that
  }
  by_end.emplace(wanted.end, &adopted);
  return nullptr;
}

void remove(tracked_buffer& adopted) noexcept {
  auto& [guard, by_end] = immortal<list>();
  const lock_guard lock(guard);
  const auto found = by_end.find(addresses_of(adopted).end);
  if (found != by_end.end() && found->second == &adopted) by_end.erase(found);
}

}  // namespace tasuki::detail::adoptions
