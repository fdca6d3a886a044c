// Jobs and the completion queue.

#include <tasuki/completion_queue.hpp>

#include "c/boundary.hpp"

using namespace tasuki;
using namespace tasuki::c;

struct tasuki_queue {
  completion_queue target;
};

namespace {

const job& of(const tasuki_job* given) { return non_null(given, "the job").target; }

[[noreturn]] void throw_pending() { throw error(errc::pending, "the job has not ended"); }

}  // namespace

tasuki_status tasuki_job_status(const tasuki_job* job) {
  return guarded(__func__, [&] {
    if (!of(job).done()) throw_pending();
    if (const std::exception_ptr why = of(job).exception()) std::rethrow_exception(why);
  });
}

tasuki_status tasuki_job_wait(const tasuki_job* job) {
  return guarded(__func__, [&] { of(job).wait({}); });
}

tasuki_status tasuki_job_wait_for(const tasuki_job* job, int64_t nanoseconds) {
  return guarded(__func__, [&] {
    if (!of(job).wait_for(std::chrono::nanoseconds(nanoseconds), {})) throw_pending();
  });
}

tasuki_status tasuki_job_cancel(const tasuki_job* job) {
  return guarded(__func__, [&] {
    if (!of(job).cancel()) throw error(errc::busy, "the job has begun, or has ended");
  });
}

void tasuki_job_destroy(tasuki_job* job) { delete job; }

tasuki_status tasuki_queue_create(tasuki_queue** made) {
  return guarded(__func__, [&] { make_handle(made, [] { return tasuki_queue(); }); });
}

tasuki_status tasuki_queue_descriptor(const tasuki_queue* queue, int* descriptor) {
  return guarded(__func__, [&] {
    non_null(descriptor, "the pointer for the result") = non_null(queue, "the queue").target.descriptor();
  });
}

tasuki_status tasuki_queue_watch(tasuki_queue* queue, const tasuki_job* job, uint64_t tag) {
  return guarded(__func__, [&] { non_null(queue, "the queue").target.watch(of(job), tag); });
}

tasuki_status tasuki_queue_drain(tasuki_queue* queue, void (*visit)(void*, uint64_t, tasuki_status),
                                 void* context) {
  return guarded(__func__, [&] {
    non_null(visit, "the function");
    for (const auto& [tag, status] : non_null(queue, "the queue").target.drain())
      visit(context, tag, static_cast<tasuki_status>(status.value()));
  });
}

void tasuki_queue_destroy(tasuki_queue* queue) { delete queue; }
