include(sources.cmake)
add_library(tasuki ${sources})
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
  # Nearly every file of queue/ and api/ includes the engine, which takes longer to parse than they do.
  target_precompile_headers(tasuki PRIVATE queue/engine.hpp)

  # The path of a launch crosses these files. Compiled as one they inline into each other, which matters because
  # the driver's own code leaves little of ours in the instruction cache.
  tasuki_use_unity(tasuki UNITY_BUILD_MODE GROUP)
  set_source_files_properties(
    api/buffer.cpp api/job.cpp order/resource.cpp queue/at_once.cpp queue/calls.cpp queue/endings.cpp
    queue/engine.cpp queue/execution.cpp queue/lane.cpp queue/lane_pool.cpp queue/progress.cpp queue/room.cpp queue/task.cpp
    queue/thread_record.cpp queue/tracked_buffer.cpp queue/transfers.cpp
    PROPERTIES UNITY_GROUP launch_path)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT TASUKI_SANITIZE)
    # GCC's default budgets leave some thirty calls in a launch, which are a sixth of its instructions. The
    # steps that a launch rarely takes are marked noinline. A precompiled header would bring the defaults back.
    set(budgets max-inline-insns-auto=400 max-inline-insns-single=600 inline-unit-growth=300
                large-function-growth=400 large-stack-frame-growth=2000)
    list(TRANSFORM budgets PREPEND --param=)
    set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/tasuki.dir/Unity/unity_launch_path_cxx.cxx
      PROPERTIES COMPILE_OPTIONS "${budgets}" SKIP_PRECOMPILE_HEADERS ON)
  endif()
endif()

# See base/unseen_sync.hpp.
set(uninstrumented base/handover.cpp base/parallel.cpp)
set_source_files_properties(${uninstrumented} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
if(TASUKI_SANITIZE MATCHES thread)
  set_source_files_properties(${uninstrumented} PROPERTIES
    COMPILE_OPTIONS "-fno-sanitize=thread;-O2" COMPILE_DEFINITIONS TASUKI_THREAD_SANITIZER)
endif()
