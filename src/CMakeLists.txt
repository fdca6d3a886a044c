include(sources.cmake)
add_library(tasuki ${sources} ${c_sources})
add_library(tasuki::tasuki ALIAS tasuki)

tasuki_make_library(tasuki)
target_include_directories(tasuki PRIVATE .)
set_target_properties(tasuki PROPERTIES POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(tasuki PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition -fno-plt>)

include(GenerateExportHeader)
generate_export_header(tasuki EXPORT_FILE_NAME ${PROJECT_BINARY_DIR}/include/tasuki/detail/export.hpp)
if(BUILD_SHARED_LIBS)
  set_target_properties(tasuki PROPERTIES CXX_VISIBILITY_PRESET hidden)
endif()

if(TASUKI_WITH_CUDA)
  target_sources(tasuki PRIVATE ${cuda_sources})
endif()

if(NOT CMAKE_UNITY_BUILD)
  # Nearly every file of the upper layers includes this, which takes longer to parse than they do.
  target_precompile_headers(tasuki PRIVATE sched/task.hpp)

  # The path of a launch crosses these files. Compiled as one they inline into each other, which matters because
  # the driver's own code leaves little of ours in the instruction cache.
  tasuki_use_unity(tasuki UNITY_BUILD_MODE GROUP)
  set_source_files_properties(
    order/claim_queue.cpp order/resource.cpp runtime/buffer.cpp runtime/job.cpp sched/calls.cpp sched/endings.cpp
    sched/execution.cpp sched/progress.cpp sched/scheduler.cpp sched/task.cpp sched/thread_record.cpp
    stream/stream_pool.cpp stream/stream_slot.cpp
    PROPERTIES UNITY_GROUP launch_path)
endif()

# See base/unseen_sync.hpp.
set(uninstrumented sync/lock_free_queue.cpp sync/parallel.cpp)
set_source_files_properties(${uninstrumented} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
if(TASUKI_SANITIZE MATCHES thread)
  set_source_files_properties(${uninstrumented} PROPERTIES
    COMPILE_OPTIONS "-fno-sanitize=thread;-O2" COMPILE_DEFINITIONS TASUKI_THREAD_SANITIZER)
endif()
