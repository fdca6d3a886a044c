#include <tasuki/pool.hpp>

#include "runtime/entry.hpp"
#include "sched/member_pool.hpp"

namespace tasuki::detail {

std::shared_ptr<member_pool> make_pool(runtime& rt, std::size_t count, const member_maker& make,
                                       std::source_location where) {
  perform("pool", where, [&] {
    internals::of(rt)->check_open();
    check_range("its number of members", count, 1, 4096);
  });
  std::vector<std::shared_ptr<void>> members(count);
  for (std::size_t i = 0; i != count; ++i) make(i, members[i]);
  return share_with_clean_up(new member_pool(internals::of(rt), std::move(members), where));
}

}  // namespace tasuki::detail
