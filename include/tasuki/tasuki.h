/* The C interface, in C99. Each call behaves as its C++ namesake, whose header has the details.
 *
 * A call that can fail gives a status, and leaves its results untouched unless that is TASUKI_OK. A null
 * handle, a wrong `size` or an unknown flag gives TASUKI_INVALID_ARGUMENT.
 *
 * A struct that begins with `size` must have it set to its own sizeof. Zero in any other member means the
 * default, and so does a null pointer to options. Strings and arrays are copied.
 *
 * Any threads may use a handle at once, but for a lease. Destroy each handle once, in any order, when no call
 * is using it. Jobs and leases keep what they need, and destroying null does nothing. */

#ifndef TASUKI_TASUKI_H
#define TASUKI_TASUKI_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C */

#include <stddef.h>
#include <stdint.h>

#include <tasuki/detail/export.hpp>

#ifdef __cplusplus
extern "C" {
#endif

struct CUstream_st; /* what cudaStream_t points to */

typedef struct tasuki_runtime tasuki_runtime;
typedef struct tasuki_buffer tasuki_buffer; /* or a slice of one, or a token */
typedef struct tasuki_group tasuki_group;
typedef struct tasuki_job tasuki_job;
typedef struct tasuki_lease tasuki_lease;
typedef struct tasuki_batch_kind tasuki_batch_kind;
typedef struct tasuki_queue tasuki_queue;

/* Statuses */

typedef enum tasuki_status {
  TASUKI_OK,
  TASUKI_PENDING,           /* The job has not ended yet. */
  TASUKI_BUSY,              /* With TASUKI_TRY: it would have waited for a buffer, a job or a copy. */
  TASUKI_TIMED_OUT,         /* The time limit passed first. */
  TASUKI_CANCELLED,         /* By tasuki_job_cancel or tasuki_runtime_shutdown_for. */
  TASUKI_OVERLOADED,        /* With TASUKI_TRY: it would have waited for room, a stream or memory. */
  TASUKI_WOULD_DEADLOCK,    /* The wait could never end. The message walks the cycle. */
  TASUKI_JOB_FAILED,        /* A body did not return 0, or the driver refused its work. */
  TASUKI_DEPENDENCY_FAILED, /* An earlier failure left the data unusable, or an `after` job failed. */
  TASUKI_DEVICE_LOST,       /* Only a new process recovers. */
  TASUKI_OUT_OF_MEMORY,     /* Or out of threads or descriptors. */
  TASUKI_INVALID_ARGUMENT,
  TASUKI_UNSUPPORTED, /* Not possible on this backend, or in this place. */
  TASUKI_SHUT_DOWN,
  TASUKI_FORKED /* The process is a forked child of one that made a runtime. */
} tasuki_status;

/* Why this thread's last call that gave another status than TASUKI_OK did so. Never null. It is cut at 4,095
 * bytes, and the next such call replaces it. */
TASUKI_EXPORT const char* tasuki_last_error(void);

/* Runtimes */

enum { TASUKI_AUTOMATIC, TASUKI_CUDA, TASUKI_CPU };
enum { TASUKI_CHECK = 1 };

typedef struct tasuki_options {
  size_t size;
  unsigned flags; /* TASUKI_CHECK */
  int backend;
  int device;
  size_t max_pending_jobs;
  size_t max_streams;
  size_t max_jobs_per_stream;
  size_t max_device_bytes;
  size_t max_pinned_bytes;
  size_t reserve_device_bytes;
  size_t reserve_pinned_bytes;
  size_t dispatchers;
  size_t urgent_multiprocessors;
} tasuki_options;

TASUKI_EXPORT tasuki_status tasuki_runtime_create(const tasuki_options* options, tasuki_runtime** made);
/* Waits for accepted jobs. Those that a lease blocks fail with TASUKI_SHUT_DOWN. */
TASUKI_EXPORT void tasuki_runtime_destroy(tasuki_runtime* rt);
/* Gives TASUKI_CUDA or TASUKI_CPU. */
TASUKI_EXPORT tasuki_status tasuki_runtime_backend(const tasuki_runtime* rt, int* backend);
/* Refuses new calls and waits for the accepted ones. When the time is up it cancels what has not begun, and
 * gives TASUKI_TIMED_OUT. INT64_MAX is no limit. */
TASUKI_EXPORT tasuki_status tasuki_runtime_shutdown_for(tasuki_runtime* rt, int64_t nanoseconds);

/* Buffers. All sizes and offsets are in bytes. */

enum {
  TASUKI_DEFAULT_PLACEMENT,
  TASUKI_MIRRORED,
  TASUKI_DEVICE,
  TASUKI_MAPPED,
  TASUKI_MANAGED,
  TASUKI_EVICTABLE
};
enum { TASUKI_READ_ONLY = 2 };

typedef struct tasuki_buffer_options {
  size_t size;
  const char* name;
  int placement;      /* By default mirrored. */
  int64_t timeout_ns; /* As in tasuki_call. */
} tasuki_buffer_options;

typedef struct tasuki_adopt_options {
  size_t size;
  const char* name;
  int placement;  /* Device, which is the default, mapped or managed. */
  unsigned flags; /* TASUKI_READ_ONLY refuses every write. */
  /* Called once, on a worker, when the last handle has gone and the last use has ended. Only after TASUKI_OK.
   */
  void (*on_release)(void* context);
  void* context;
} tasuki_adopt_options;

/* Zeroed, and aligned to 256 bytes. */
TASUKI_EXPORT tasuki_status tasuki_buffer_create(tasuki_runtime* rt, size_t bytes,
                                                 const tasuki_buffer_options* options, tasuki_buffer** made);
/* Tracks memory that you own, from the end of the work that is now on `after`. */
TASUKI_EXPORT tasuki_status tasuki_buffer_adopt(tasuki_runtime* rt, void* memory, size_t bytes,
                                                struct CUstream_st* after, const tasuki_adopt_options* options,
                                                tasuki_buffer** made);
/* A buffer without data, which no failure marks. `name` may be null. */
TASUKI_EXPORT tasuki_status tasuki_token_create(tasuki_runtime* rt, const char* name, tasuki_buffer** made);
/* A new handle to some of the same bytes. Slices that do not overlap do not wait for each other. */
TASUKI_EXPORT tasuki_status tasuki_buffer_slice(const tasuki_buffer* whole, size_t offset, size_t bytes,
                                                tasuki_buffer** made);
TASUKI_EXPORT tasuki_status tasuki_buffer_size(const tasuki_buffer* buffer, size_t* bytes);
/* Lets later calls use the bytes although a job failed to write them. */
TASUKI_EXPORT tasuki_status tasuki_buffer_clear_error(const tasuki_buffer* buffer);
TASUKI_EXPORT void tasuki_buffer_destroy(tasuki_buffer* buffer);

/* Groups */

typedef struct tasuki_group_options {
  size_t size;
  const char* name;
  size_t max_pending; /* By default these two have no limit. */
  size_t max_in_flight;
} tasuki_group_options;

typedef struct tasuki_group_statistics {
  size_t size;
  uint64_t jobs_succeeded, jobs_failed, jobs_cancelled, jobs_timed_out, calls_overloaded, calls_timed_out;
  size_t pending, in_flight;
  int64_t wait_median_ns, wait_p99_ns;
} tasuki_group_statistics;

TASUKI_EXPORT tasuki_status tasuki_group_create(tasuki_runtime* rt, const tasuki_group_options* options,
                                                tasuki_group** made);
TASUKI_EXPORT tasuki_status tasuki_group_stats(const tasuki_group* group, tasuki_group_statistics* figures);
TASUKI_EXPORT void tasuki_group_destroy(tasuki_group* group);

/* Calls */

/* A write may read too, so any two of these together make TASUKI_WRITES. */
enum { TASUKI_READS = 1, TASUKI_OVERWRITES = 2, TASUKI_WRITES = 3 };

typedef struct tasuki_access {
  int mode;
  const tasuki_buffer* buffer;
} tasuki_access;

enum {
  TASUKI_URGENT = 4,
  TASUKI_TRY = 8,        /* Gives TASUKI_BUSY or TASUKI_OVERLOADED in place of any wait. */
  TASUKI_DROPPABLE = 16, /* If the body never runs, what the job TASUKI_WRITES stays usable. */
  TASUKI_WHEN_READY = 32 /* The job stays on the host until those before it have ended on the device. */
};

/* What every verb takes. It may be used again, and by many threads at once. */
typedef struct tasuki_call {
  size_t size;
  const tasuki_access* accesses;
  size_t access_count;
  tasuki_job* const* after; /* It follows these jobs too, and fails if one of them does. */
  size_t after_count;
  const char* name; /* Shown in errors, dumps and traces. */
  const tasuki_group* group;
  /* Bounds the call's waits, and a queued job's wait to begin. 0 is no limit, and a negative one has passed. */
  int64_t timeout_ns;
  unsigned flags;
} tasuki_call;

/* The bytes of one access, on the side where the work runs. Do not write those of TASUKI_READS. */
typedef struct tasuki_span {
  void* data;
  size_t bytes;
} tasuki_span;

/* A body's stream, valid until it returns. One member is set, by the backend. A host job gets neither. */
typedef struct tasuki_stream {
  struct CUstream_st* cuda;
  void* cpu; /* For tasuki_for_each. */
} tasuki_stream;

/* It gets a span for each access, and fails its job by returning anything but 0. On the device it only
 * enqueues work, and must not dereference the spans. It must not leave by longjmp. */
typedef int tasuki_body_function(void* context, tasuki_stream stream, const tasuki_span* spans, size_t count);

/* Make one with tasuki_make_body. */
typedef struct tasuki_body {
  size_t size;
  tasuki_body_function* run;
  void* context;
  /* Null, or called once if the verb gives TASUKI_OK, and otherwise never. For a queued job that is when its
   * work has ended or never will begin. For a launch it is before the verb returns. */
  void (*destroy)(void* context);
  void (*watch_module)(void); /* Lets a job see the last CUDA error of the module that its body is in. */
} tasuki_body;

/* The link flags of tasuki::tasuki or pkg-config supply this. */
__attribute__((visibility("hidden"))) void tasuki_needs_its_link_flags(void);

static inline tasuki_body tasuki_make_body(tasuki_body_function* run, void* context, void (*destroy)(void*)) {
  const tasuki_body made = {sizeof(tasuki_body), run, context, destroy, tasuki_needs_its_link_flags};
  return made;
}

/* The verbs. `job` may be null, and then a failure is written to stderr.
 *
 *            | on this thread, before returning | through the work queue
 *     -------+----------------------------------+-----------------------
 *     device | tasuki_launch                    | tasuki_submit
 *     host   | tasuki_lease_host                | tasuki_on_host            */

TASUKI_EXPORT tasuki_status tasuki_launch(tasuki_runtime* rt, const tasuki_call* call, tasuki_body body,
                                          tasuki_job** job);
TASUKI_EXPORT tasuki_status tasuki_submit(tasuki_runtime* rt, const tasuki_call* call, tasuki_body body,
                                          tasuki_job** job);
TASUKI_EXPORT tasuki_status tasuki_on_host(tasuki_runtime* rt, const tasuki_call* call, tasuki_body body,
                                           tasuki_job** job);

/* The CPU backend's kernel launch: it enqueues `each` for every index below `count`, in parallel, on a copy of
 * the arguments. Only for the stream of the body that calls it. A refusal fails that job. */
TASUKI_EXPORT tasuki_status tasuki_for_each(tasuki_stream stream, size_t count,
                                            void (*each)(const void* arguments, size_t index),
                                            const void* arguments, size_t argument_bytes);

/* Leases. One belongs to the thread that took it, which is how a deadlock is recognised. */

/* The host's turn. It fills in one span for each access, which are valid until the lease ends. */
TASUKI_EXPORT tasuki_status tasuki_lease_host(tasuki_runtime* rt, const tasuki_call* call, tasuki_span* spans,
                                              tasuki_lease** lease);
/* The device's turn, for the work that you put on that stream until the lease ends. On the CPU backend, pass
 * null and use the spans on this thread. It takes no TASUKI_TRY. */
TASUKI_EXPORT tasuki_status tasuki_lease_on(tasuki_runtime* rt, const tasuki_call* call,
                                            struct CUstream_st* stream, tasuki_span* spans,
                                            tasuki_lease** lease);
/* Call it before handing a lease to another thread. */
TASUKI_EXPORT tasuki_status tasuki_lease_detach(tasuki_lease* lease);
/* Both end the lease and destroy the handle. The second marks what it was writing as failed. */
TASUKI_EXPORT void tasuki_lease_release(tasuki_lease* lease);
TASUKI_EXPORT void tasuki_lease_fail(tasuki_lease* lease);

/* Batches: the ready jobs of one kind, from all threads, leave in one call of its function. */

typedef struct tasuki_batch_job {
  const tasuki_span* spans; /* This table is the host's, and lasts until the function returns. */
  size_t count;
  void* value; /* As given to the verb. */
  int failed;  /* Set it to fail just this job. */
} tasuki_batch_job;

/* A body for many jobs, none of which conflict. It may run on several threads at once. */
typedef int tasuki_batch_function(void* context, tasuki_stream stream, tasuki_batch_job* jobs, size_t count);

/* Make one with tasuki_make_batch_options, and then set what you need. */
typedef struct tasuki_batch_options {
  size_t size;
  tasuki_batch_function* run;
  void* context;
  void (*destroy)(void* context); /* Null, or after TASUKI_OK called once, when no handle or job is left. */
  void (*watch_module)(void);
  const char* name;
  size_t max_size;      /* By default 256. */
  int64_t max_delay_ns; /* How long a submitted job may wait for others. */
} tasuki_batch_options;

static inline tasuki_batch_options tasuki_make_batch_options(tasuki_batch_function* run, void* context,
                                                             void (*destroy)(void*)) {
  const tasuki_batch_options made = {sizeof(tasuki_batch_options), run, context, destroy,
                                     tasuki_needs_its_link_flags,  "",  0,       0};
  return made;
}

TASUKI_EXPORT tasuki_status tasuki_batch_kind_create(tasuki_runtime* rt, const tasuki_batch_options* options,
                                                     tasuki_batch_kind** made);
TASUKI_EXPORT void tasuki_batch_kind_destroy(tasuki_batch_kind* kind);
/* What `value` points to is not copied. */
TASUKI_EXPORT tasuki_status tasuki_launch_batched(tasuki_runtime* rt, const tasuki_call* call,
                                                  const tasuki_batch_kind* kind, void* value, tasuki_job** job);
TASUKI_EXPORT tasuki_status tasuki_submit_batched(tasuki_runtime* rt, const tasuki_call* call,
                                                  const tasuki_batch_kind* kind, void* value, tasuki_job** job);

/* Jobs. The first three give the job's own status, or TASUKI_PENDING while it goes on. A wait can also be
 * refused, with TASUKI_WOULD_DEADLOCK, or inside a body with TASUKI_UNSUPPORTED. */

TASUKI_EXPORT tasuki_status tasuki_job_status(const tasuki_job* job);
TASUKI_EXPORT tasuki_status tasuki_job_wait(const tasuki_job* job);
TASUKI_EXPORT tasuki_status tasuki_job_wait_for(const tasuki_job* job, int64_t nanoseconds);
/* Gives TASUKI_OK if the body will never run, and TASUKI_BUSY if it is too late. */
TASUKI_EXPORT tasuki_status tasuki_job_cancel(const tasuki_job* job);
/* It neither waits nor cancels. */
TASUKI_EXPORT void tasuki_job_destroy(tasuki_job* job);

/* The completion queue tells an event loop which jobs have ended. */

TASUKI_EXPORT tasuki_status tasuki_queue_create(tasuki_queue** made);
/* It is readable exactly while there is something to drain. Do not read, write or close it. */
TASUKI_EXPORT tasuki_status tasuki_queue_descriptor(const tasuki_queue* queue, int* descriptor);
TASUKI_EXPORT tasuki_status tasuki_queue_watch(tasuki_queue* queue, const tasuki_job* job, uint64_t tag);
/* Calls `visit` for each watched job that has ended, and does not wait. */
TASUKI_EXPORT tasuki_status tasuki_queue_drain(tasuki_queue* queue,
                                               void (*visit)(void* context, uint64_t tag, tasuki_status status),
                                               void* context);
TASUKI_EXPORT void tasuki_queue_destroy(tasuki_queue* queue);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
