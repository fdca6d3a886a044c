include(sources.cmake)
add_library(tasuki ${sources})
add_library(tasuki::tasuki ALIAS tasuki)

target_compile_features(tasuki PUBLIC cxx_std_20)
target_include_directories(tasuki PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
target_link_libraries(tasuki PUBLIC Threads::Threads PRIVATE Boost::thread TBB::tbb)
set_target_properties(tasuki PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(tasuki PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)
tasuki_configure(tasuki)

# Nearly every file of queue/ and api/ includes the engine, which takes longer to parse than they do.
if(TASUKI_PRECOMPILE)
  target_precompile_headers(tasuki PRIVATE queue/engine.hpp)
endif()

if(TASUKI_WITH_CUDA)
  target_sources(tasuki PRIVATE ${cuda_sources})
  target_compile_definitions(tasuki PUBLIC TASUKI_WITH_CUDA)
  target_link_libraries(tasuki PUBLIC CUDA::cudart_static)
  # CMake 3.25 cannot ask nvcc for C++20, and for_each needs lambdas that run on the device.
  target_compile_options(tasuki INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;--extended-lambda>")
endif()

# The path of a launch crosses these files. Compiled as one they inline into each other, which matters because the
# driver's own code leaves little of ours in the instruction cache.
if(TASUKI_PRECOMPILE)
  set_target_properties(tasuki PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  set_source_files_properties(
    api/buffer.cpp api/job.cpp order/resource.cpp queue/calls.cpp queue/endings.cpp queue/engine.cpp
    queue/execution.cpp queue/lane.cpp queue/lane_pool.cpp queue/progress.cpp queue/room.cpp queue/task.cpp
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
