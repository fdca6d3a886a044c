#include <tasuki/detail/call.hpp>
#include <tasuki/job.hpp>

#include "batch/batcher.hpp"
#include "batch/graph_cache.hpp"
#include "runtime/entry.hpp"
#include "runtime/range_tables.hpp"
#include "sched/calls.hpp"
#include "sched/endings.hpp"
#include "sched/job_waits.hpp"

namespace tasuki {
namespace {

detail::task& checked(detail::task* state) {
  detail::refuse_if_forked();
  if (state == nullptr) throw error(errc::invalid_argument, "the job is an empty handle");
  return *state;
}

job handle_for(detail::task_ptr accepted) { return detail::internals::make<job>(accepted.detach()); }

/// For a job that has ended.
const detail::failure_ptr& read_outcome(detail::task& ended) {
  if (ended.outcome()) ended.state().set(detail::task::flag::error_read);
  return ended.outcome();
}

detail::batcher& checked_kind(const detail::call& request, detail::verb called,
                              const detail::body_source& body) {
  const detail::batcher* const kind = body.batch->get();
  detail::check_handle(request, called, "the batch kind", kind != nullptr ? kind->runtime.get() : nullptr);
  return **body.batch;
}

job queue(const detail::call& request, detail::verb called, const detail::body_source& body) {
  detail::refuse_if_forked();
  if (body.batch != nullptr) checked_kind(request, called, body);
  if (request.refused != nullptr) detail::leave_capture("no job can be queued");  // no replay would queue it
  if (body.batch == nullptr) return handle_for(detail::queue_job(request.runtime, request, called, body));
  return with_range_table("submit", request, body, [&](const detail::call& complete) {
    return handle_for(detail::queue_job(request.runtime, complete, called, body, *body.batch));
  });
}

job launch_batched(const detail::call& request, detail::batcher& kind, const detail::body_source& batched) {
  detail::owned_body item_writer = batched.take(batched.object);
  const detail::call_scope scope;
  detail::task_ptr started = start_launch(request.runtime, request, scope);
  if (!started) return {};
  started->work().body = std::move(item_writer);
  try {
    kind.launch(started);
  } catch (const detail::failure& exiting) {
    throw exiting.in(describe(*started)).to_error();
  }
  const detail::failure_ptr cause = started->failure_so_far();
  if (cause && cause->exception) std::rethrow_exception(cause->exception);
  if (cause) throw cause->to_error();
  return handle_for(std::move(started));
}

}  // namespace

job::job(const job& other) noexcept : state_(detail::task_ptr(other.state_).detach()) {
  if (state_ != nullptr) state_->add_asker();
}

[[gnu::hot]] job::~job() {
  if (state_ == nullptr) return;
  detail::drop_asker(*state_);
  intrusive_ptr_release(state_);
}

void job::wait(std::source_location where) const { static_cast<void>(wait_before(detail::never, where)); }

bool job::wait_before(std::chrono::steady_clock::time_point deadline, std::source_location where) const {
  detail::task& awaited = checked(state_);
  if (!detail::await_job(awaited, deadline, where)) return false;
  if (read_outcome(awaited)) throw awaited.outcome()->to_error();
  return true;
}

bool job::done() const {
  const detail::no_cancellation uncancellable;
  return detail::poll_job(checked(state_));
}

std::error_code job::status() const {
  if (!done()) return errc::pending;
  return read_outcome(*state_) ? detail::status_of(*state_) : std::error_code();
}

std::exception_ptr job::exception() const {
  return done() && read_outcome(*state_) ? std::make_exception_ptr(state_->outcome()->to_error()) : nullptr;
}

bool job::cancel() const { return detail::cancel_job(checked(state_)); }

void job::add_callback(detail::unique_function<std::error_code> callback, bool reads_error) const {
  const detail::no_cancellation uncancellable;
  if (reads_error) checked(state_).state().set(detail::task::flag::error_read);
  detail::add_callback(checked(state_), std::move(callback));
}

[[gnu::hot]] job detail::launch(const call& request, const borrowed_body& body) {
  refuse_if_forked();
  return handle_for(launch_job(request.runtime, request, body));
}

job detail::launch(const call& request, const body_source& batched) {
  refuse_if_forked();
  batcher& kind = checked_kind(request, verb::launch, batched);
  return with_range_table("launch", request, batched,
                          [&](const call& complete) { return launch_batched(complete, kind, batched); });
}

job detail::submit(const call& request, const body_source& body) { return queue(request, verb::submit, body); }

job detail::lease_then(const call& request, const body_source& body) {
  return queue(request, verb::lease_then, body);
}

job detail::on_host(const call& request, const body_source& body) {
  return queue(request, verb::on_host, body);
}

}  // namespace tasuki
