# Each folder uses only those listed after it.
set(sources
  runtime/batch.cpp
  runtime/buffer.cpp
  runtime/buffer_copy.cpp
  runtime/check.cpp
  runtime/copies.cpp
  runtime/engine.cpp
  runtime/foreign.cpp
  runtime/graph.cpp
  runtime/group.cpp
  runtime/job.cpp
  runtime/lease.cpp
  runtime/per_stream.cpp
  runtime/pool.cpp
  runtime/range_tables.cpp
  runtime/runtime.cpp
  runtime/shutdown.cpp

  inspect/checks.cpp
  inspect/claim_tree.cpp
  inspect/deadlock.cpp
  inspect/memory_review.cpp
  inspect/race_tool.cpp
  inspect/report.cpp
  inspect/trace.cpp
  inspect/trace_file.cpp
  inspect/wait_analysis.cpp
  inspect/wait_graph.cpp

  batch/batch.cpp
  batch/batcher.cpp
  batch/graph_cache.cpp

  sched/calls.cpp
  sched/describe.cpp
  sched/device_turn.cpp
  sched/dispatchers.cpp
  sched/endings.cpp
  sched/execution.cpp
  sched/job_waits.cpp
  sched/leases.cpp
  sched/member_pool.cpp
  sched/other_runtimes.cpp
  sched/paging.cpp
  sched/places.cpp
  sched/progress.cpp
  sched/scheduler.cpp
  sched/task.cpp
  sched/tenant.cpp
  sched/thread_record.cpp
  sched/unseen_failures.cpp
  sched/waiting.cpp
  sched/workers.cpp

  memory/adoptions.cpp
  memory/free_list.cpp
  memory/heap.cpp
  memory/mapping_pool.cpp
  memory/memory_needs.cpp
  memory/memory_queue.cpp
  memory/pacer.cpp
  memory/paged_pool.cpp
  memory/pager.cpp
  memory/slab_pool.cpp
  memory/spare_return.cpp
  memory/staging.cpp
  memory/storage.cpp
  memory/tracked_buffer.cpp
  memory/transfers.cpp

  stream/completion.cpp
  stream/end_flags.cpp
  stream/stream_pool.cpp
  stream/stream_slot.cpp

  order/claim_queue.cpp
  order/failure_map.cpp
  order/fence_map.cpp
  order/resource.cpp

  backend/checking/checking_backend.cpp
  backend/checking/findings.cpp
  backend/checking/jitter.cpp
  backend/checking/lease_pages.cpp
  backend/checking/ordering.cpp
  backend/cpu/cpu_backend.cpp
  backend/cpu/cpu_stream.cpp
  backend/select.cpp

  sync/block_cache.cpp
  sync/container.cpp
  sync/lock_free_queue.cpp
  sync/locks.cpp
  sync/parallel.cpp
  sync/polling.cpp
  sync/process.cpp
  sync/queue_limit.cpp
  sync/ready_queue.cpp
  sync/system.cpp
  sync/timer.cpp
  sync/wait_list.cpp
  sync/wake_tree.cpp

  base/failure.cpp
  base/text.cpp)

set(c_sources c/bodies.cpp c/boundary.cpp c/jobs.cpp c/resources.cpp c/verbs.cpp)

set(cuda_sources
  backend/cuda/cuda_backend.cpp
  backend/cuda/cuda_body.cpp
  backend/cuda/cuda_context.cpp
  backend/cuda/cuda_graph_memory.cpp
  backend/cuda/cuda_graphs.cpp
  backend/cuda/cuda_kernels.cpp
  backend/cuda/cuda_memory.cpp
  backend/cuda/cuda_pages.cpp
  backend/cuda/cuda_partition.cpp)
