# Each folder uses only those listed after it.
set(sources
  api/batch.cpp
  api/buffer.cpp
  api/check.cpp
  api/copies.cpp
  api/foreign.cpp
  api/graph.cpp
  api/job.cpp
  api/lease.cpp
  api/per_stream.cpp
  api/runtime.cpp

  queue/batcher.cpp
  queue/batches.cpp
  queue/calls.cpp
  queue/checks.cpp
  queue/completion.cpp
  queue/deadlock.cpp
  queue/describe.cpp
  queue/dispatchers.cpp
  queue/endings.cpp
  queue/engine.cpp
  queue/execution.cpp
  queue/fault.cpp
  queue/graph_cache.cpp
  queue/lane.cpp
  queue/lane_pool.cpp
  queue/launch_line.cpp
  queue/leases.cpp
  queue/memory_line.cpp
  queue/progress.cpp
  queue/report.cpp
  queue/room.cpp
  queue/shutdown.cpp
  queue/stall_line.cpp
  queue/task.cpp
  queue/thread_record.cpp
  queue/timers.cpp
  queue/trace.cpp
  queue/trace_file.cpp
  queue/tracked_buffer.cpp
  queue/transfers.cpp
  queue/wait_analysis.cpp
  queue/waiting.cpp
  queue/workers.cpp

  memory/heap.cpp
  memory/pool.cpp
  memory/residency.cpp
  memory/storage.cpp

  order/failure_map.cpp
  order/resource.cpp
  order/wait_graph.cpp

  backend/checking/checking_backend.cpp
  backend/checking/findings.cpp
  backend/checking/jitter.cpp
  backend/checking/lease_pages.cpp
  backend/checking/ordering.cpp
  backend/cpu.cpp
  backend/cpu_stream.cpp
  backend/select.cpp

  base/block_cache.cpp
  base/failure.cpp
  base/handover.cpp
  base/parallel.cpp
  base/process.cpp
  base/sync.cpp
  base/text.cpp)

set(cuda_sources
  backend/cuda.cpp
  backend/cuda_context.cpp
  backend/cuda_graphs.cpp
  backend/cuda_stall.cpp)
