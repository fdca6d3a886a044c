#include "sched/paging.hpp"

namespace tasuki::detail {
namespace {

using page_state = pager::progress::state;

pager::progress take_pages(task& needy, const std::vector<pager::run>& wanted, std::size_t more) {
  scheduler& runtime = needy.runtime();
  const auto attempt = [&] { return runtime.pages.take(needy, wanted, more, needy.own().pages); };
  const pager::progress first = attempt();
  if (first.now != page_state::waits || first.copy) return first;
  runtime.reclaim();  // the jobs that hold them may have ended unnoticed
  return attempt();
}

}  // namespace

[[gnu::noinline]] obstacle hold_pages(task& job) {
  scheduler& runtime = job.runtime();
  const std::vector<pager::run> wanted = runtime.pages.pages_of(job.claims());
  memory_needs needs;
  for (const pager::run& each : wanted) needs.page_bytes += each.size();
  while (job.own().pages.empty() && !wanted.empty()) {
    const pager::progress next = take_pages(job, wanted, 0);
    if (next.now != page_state::too_large) runtime.memory_waits.leave(job.memory_ticket());
    if (next.now == page_state::waits) return {.reason = wait_reason::pages, .event = next.copy};
    runtime.pages.leave(job);
    // Out of the line, because the regions that it waits for may be kept by jobs that need pages themselves.
    if (next.now == page_state::too_large &&
        runtime.memory_waits.provide(job, job.memory_ticket(), needs, memory_queue::manner::any_time) ==
            heap::outlook::later)
      return {.reason = wait_reason::memory};
  }
  // A batch uploads for all its jobs, and one with a load of its own would have to leave apart.
  if (job.work().kind) return {};
  // The load must leave its stream room for the job. A job that waits for room lets go of its pages, so two
  // could evict each other's for ever.
  if (runtime.settings.max_jobs_per_stream > 1) runtime.copies.start_loads(job.claims(), this_thread().streams);
  return {};
}

obstacle make_way(task& needy, std::size_t bytes) {
  const pager::progress next = take_pages(needy, {}, bytes);
  return {.reason = next.now == page_state::waits ? wait_reason::pages : wait_reason::none, .event = next.copy};
}

void await_pages(task& needy) {
  const pager::line of_jobs =
      needy.facts().level == priority::urgent ? pager::line::urgent : pager::line::normal;
  needy.runtime().pages.await(needy, needy.own().has_memory ? of_jobs : pager::line::regions);
}

[[gnu::noinline]] void drop_pages(task& user) {
  user.runtime().pages.release(user.own().pages);
  user.runtime().pages.leave(user);
}

}  // namespace tasuki::detail
