#include <tasuki/group.hpp>
#include <tasuki/runtime.hpp>

#include "runtime/entry.hpp"
#include "sched/tenant.hpp"

namespace tasuki {

group runtime::make_group(const group_options& settings, location where) {
  return detail::perform("make_group", where, [&] {
    state_->check_open();
    detail::check_range("group_options::max_pending", settings.max_pending, 1, SIZE_MAX);
    detail::check_range("group_options::max_in_flight", settings.max_in_flight, 1, SIZE_MAX);
    return detail::internals::make<group>(std::make_shared<detail::tenant>(state_->number, settings));
  });
}

group_statistics group::stats() const {
  detail::refuse_if_forked();
  if (!state_) throw error(errc::invalid_argument, "stats: the group is an empty handle");
  return state_->statistics();
}

}  // namespace tasuki
