#include "memory/spare_return.hpp"

namespace tasuki::detail {

void spare_return::look() {
  planned_ = false;  // first: whoever frees memory that the looks below miss plans the next
  bool has_more = each_round_();
  for (block_pool* each : pools_) has_more = each->age() || has_more;
  if (has_more) notice_spare();
  give_back();
}

/// One page at a time, since batches' delays end on the same thread.
void spare_return::give_back() {
  if (std::ranges::any_of(pools_, [](block_pool* each) { return each->give_back_one(spare::stale) != 0; }))
    chores_.call_at(clock::now(), [this] { give_back(); });
}

}  // namespace tasuki::detail
