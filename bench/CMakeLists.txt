tasuki_add_program(tasuki-bench
  beside_row.cpp
  catalog.cpp
  json.cpp
  main.cpp
  row.cpp
  tables.cpp
  beside/copies.cpp
  beside/flood.cpp
  beside/growth.cpp
  beside/long_kernels.cpp
  beside/measure.cpp
  checks/backlogs.cpp
  checks/idle.cpp
  checks/memory.cpp
  checks/scaling.cpp
  checks/waiting.cpp
  gpu/kernels.cu
  gpu/plain_cuda.cpp
  harness/compare.cpp
  harness/round.cpp
  workloads/arena.cpp
  workloads/batched.cpp
  workloads/bulk.cpp
  workloads/chain.cpp
  workloads/contexts.cpp
  workloads/fresh.cpp
  workloads/mixed.cpp
  workloads/mixed_ledger.cpp
  workloads/pipeline.cpp
  workloads/private.cpp
  workloads/queued.cpp
  workloads/request.cpp
  workloads/round_trip.cpp
  workloads/slice.cpp
  workloads/stamps.cpp
  workloads/swap.cpp
  workloads/weights.cpp)
target_include_directories(tasuki-bench PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
tasuki_add_command_line(tasuki-bench arguments.cpp)
find_package(nlohmann_json 3.9 REQUIRED)
target_link_libraries(tasuki-bench PRIVATE CUDA::cudart_static nlohmann_json::nlohmann_json)

# Peers are found through CMAKE_PREFIX_PATH. Each is compiled apart, without our warnings, and CUDASTF with the
# CCCL that it came with in place of the toolkit's.
function(add_peer name header)
  string(TOUPPER ${name} upper)
  find_path(TASUKI_${upper}_DIR ${header} PATH_SUFFIXES cccl)
  if(NOT TASUKI_${upper}_DIR)
    return()
  endif()
  message(STATUS "tasuki: the benchmarks include ${name}, from ${TASUKI_${upper}_DIR}")
  add_library(tasuki-bench-${name} OBJECT peers/${name}.cu)
  target_include_directories(tasuki-bench-${name} PRIVATE ${TASUKI_${upper}_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(tasuki-bench-${name} PRIVATE tasuki::tasuki)
  target_link_libraries(tasuki-bench PRIVATE tasuki-bench-${name} ${ARGN})
  target_compile_definitions(tasuki-bench PRIVATE TASUKI_BENCH_${upper})
endfunction()

add_peer(cudastf cuda/experimental/stf.cuh CUDA::cuda_driver)
add_peer(taskflow taskflow/cuda/cudaflow.hpp)
