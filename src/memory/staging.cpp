#include "memory/staging.hpp"

#include <cstring>

namespace tasuki::detail {

staging_area::staging_area(std::shared_ptr<staging_set> set, heap& memory, byte_range covered,
                           std::size_t skewed_by, std::uint64_t number) noexcept
    : range(covered),
      skew(skewed_by),
      pinned(memory, memory_kind::pinned, skew + covered.size()),
      set_(std::move(set)),
      number_(number) {
  pinned.set_returning();
}

staging_area::~staging_area() {
  const lock_guard lock(set_->guard_);
  set_->areas_.remove(range, number_);
}

void staging_area::scrub() const noexcept {
  if (!current) std::memset(at(range.begin), 0, range.size());
}

bool staging_set::empty() {
  const lock_guard lock(guard_);
  return areas_.empty();
}

staging_ptr staging_set::area_for(byte_range range, std::size_t skew, heap& memory) {
  staging_ptr found;
  const lock_guard lock(guard_);
  areas_.for_each(range, UINT64_MAX, [&](staging_area& each) {
    if (each.range == range && each.skew == skew)
      found = each.weak_from_this().lock();  // null if it is being destroyed
    return !found;
  });
  if (found) return found;
  found = std::make_shared<staging_area>(shared_from_this(), memory, range, skew, ++last_number_);
  areas_.add(*found, range, last_number_);
  return found;
}

std::vector<staging_ptr> staging_set::areas_over(byte_range range) {
  std::vector<staging_ptr> found;
  const lock_guard lock(guard_);
  areas_.for_each(range, UINT64_MAX, [&](staging_area& each) {
    if (each.range.contains(range)) found.push_back(each.weak_from_this().lock());
    return true;
  });
  std::erase(found, nullptr);
  return found;
}

void staging_set::invalidate(byte_range range, const staging_area* except) {
  const lock_guard lock(guard_);
  areas_.for_each(range, UINT64_MAX, [&](staging_area& each) {
    if (&each != except) each.current = false;
    return true;
  });
}

}  // namespace tasuki::detail
