tasuki_add_program(tasuki-bench
  arguments.cpp
  catalog.cpp
  json.cpp
  main.cpp
  tables.cpp
  checks/idle.cpp
  checks/memory.cpp
  checks/scaling.cpp
  checks/waiting.cpp
  gpu/kernels.cu
  gpu/plain_cuda.cpp
  harness/compare.cpp
  harness/round.cpp
  workloads/bulk.cpp
  workloads/chain.cpp
  workloads/mixed.cpp
  workloads/mixed_ledger.cpp
  workloads/private.cpp
  workloads/queued.cpp
  workloads/request.cpp
  workloads/round_trip.cpp
  workloads/slice.cpp
  workloads/weights.cpp)
target_include_directories(tasuki-bench PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tasuki-bench PRIVATE CUDA::cudart_static)
