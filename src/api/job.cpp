#include <tasuki/detail/call.hpp>
#include <tasuki/job.hpp>

#include "api/entry.hpp"
#include "queue/at_once.hpp"
#include "queue/calls.hpp"
#include "queue/endings.hpp"
#include "queue/progress.hpp"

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
  if (ended.outcome) ended.error_read = true;
  return ended.outcome;
}

}  // namespace

job::job(const job& other) noexcept : state_(detail::task_ptr(other.state_).detach()) {
  if (state_ != nullptr) ++state_->askers;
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
  if (read_outcome(awaited)) throw awaited.outcome->to_error();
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
  return done() && read_outcome(*state_) ? std::make_exception_ptr(state_->outcome->to_error()) : nullptr;
}

bool job::cancel() const {
  detail::task& unwanted = checked(state_);
  const detail::no_cancellation uncancellable;
  if (!detail::doom(unwanted, errc::cancelled)) return false;
  // A dispatcher that has it in hand ends it after the driver call that it is in.
  detail::expedite(unwanted);
  unwanted.changed.wait_until(detail::never, [&] { return unwanted.finished.load(); });
  return true;
}

void job::add_callback(detail::unique_function<std::error_code> callback, bool reads_error) const {
  const detail::no_cancellation uncancellable;
  if (reads_error) checked(state_).error_read = true;
  detail::add_callback(checked(state_), std::move(callback));
}

[[gnu::flatten, gnu::hot]] job detail::launch(const call& request, const borrowed_body& body) {
  refuse_if_forked();
  return handle_for(launch_at_once(request, body));
}

job detail::launch(const call& request, const body_source& batched) {
  refuse_if_forked();
  return handle_for(launch_in_batch(request, batched));
}

job detail::submit(const call& request, const body_source& body) {
  refuse_if_forked();
  return handle_for(enqueue(request, verb::submit, body));
}

job detail::lease_then(const call& request, const body_source& body) {
  refuse_if_forked();
  return handle_for(enqueue(request, verb::lease_then, body));
}

job detail::on_host(const call& request, const body_source& body) {
  refuse_if_forked();
  return handle_for(enqueue(request, verb::on_host, body));
}

}  // namespace tasuki
