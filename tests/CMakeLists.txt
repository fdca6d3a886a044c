find_package(GTest 1.12 REQUIRED)
include(GoogleTest)

# Some tests need the static library, for its internals, and some the shared one. Whichever BUILD_SHARED_LIBS did
# not choose is linked from the same objects.
if(BUILD_SHARED_LIBS)
  add_library(tasuki_shared ALIAS tasuki)
  add_library(tasuki_static STATIC $<TARGET_OBJECTS:tasuki>)
  set(twin tasuki_static)
else()
  add_library(tasuki_static ALIAS tasuki)
  add_library(tasuki_shared SHARED $<TARGET_OBJECTS:tasuki>)
  set(twin tasuki_shared)
endif()
set_target_properties(${twin} PROPERTIES LINKER_LANGUAGE CXX)
add_dependencies(${twin} tasuki)
tasuki_make_library(${twin})

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp support/*.cu)
add_library(tasuki_test_support OBJECT ${support_sources})
tasuki_configure(tasuki_test_support)
# Boost 1.74 prints a note without this.
target_compile_definitions(tasuki_test_support PUBLIC BOOST_BIND_GLOBAL_PLACEHOLDERS)
target_include_directories(tasuki_test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tasuki_test_support PUBLIC tasuki_static GTest::gtest Boost::headers TBB::tbb)
# Optimising the tests' own code takes far longer than it saves.
target_compile_options(tasuki_test_support PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-O0>)
tasuki_use_unity(tasuki_test_support)
set_source_files_properties(support/kernels.cu PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

file(GLOB sources CONFIGURE_DEPENDS base/*.cpp sync/*.cpp order/*.cpp stream/*.cpp memory/*.cpp sched/*.cpp
  batch/*.cpp inspect/*.cpp runtime/*.cpp c/*.cpp shmem/world_test.cpp shmem/thread_fabric.cpp)
if(TASUKI_WITH_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS cuda/*.cpp cuda/*.cu)
  set_source_files_properties(cuda/strays_per_thread.cu PROPERTIES COMPILE_OPTIONS --default-stream=per-thread)
else()
  set(cuda_sources without_cuda.cpp)
endif()

add_executable(tasuki_tests ${sources} ${cuda_sources})
tasuki_configure(tasuki_tests)
target_link_libraries(tasuki_tests PRIVATE tasuki_shmem_logic tasuki_test_support)
# Most of a test file's time goes to templates that the others instantiate too. Each has a namespace of its own.
tasuki_use_unity(tasuki_tests UNITY_BUILD_BATCH_SIZE 16)
gtest_discover_tests(tasuki_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)

# A program of its own, since it replaces operator new.
add_executable(tasuki_heap_tests heap/backlog_heap_test.cpp heap/counter.cpp)
tasuki_configure(tasuki_heap_tests)
target_link_libraries(tasuki_heap_tests PRIVATE tasuki_test_support)
gtest_discover_tests(tasuki_heap_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)

if(TASUKI_WITH_CUDA)
  add_executable(tasuki_two_devices_tests two_devices/two_devices_test.cpp two_devices/hooks_test.cpp
    two_devices/mock_cuda.cpp support/child.cpp support/main.cpp support/support.cpp)
  tasuki_configure(tasuki_two_devices_tests)
  target_include_directories(tasuki_two_devices_tests PRIVATE . ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(tasuki_two_devices_tests PRIVATE -O0)
  target_link_libraries(tasuki_two_devices_tests PRIVATE tasuki_static GTest::gtest)
  # The linker wraps only calls between objects.
  set_source_files_properties(two_devices/mock_cuda.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  # The hooks name more of CUDA than the mock has, so the real one is linked too. The first definition counts.
  target_link_options(tasuki_two_devices_tests PRIVATE LINKER:--allow-multiple-definition)
  gtest_discover_tests(tasuki_two_devices_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
endif()

if(TARGET tasuki_shmem)
  tasuki_add_program(tasuki_shmem_tests shmem/nvshmem_test.cu)
  tasuki_use_shmem(tasuki_shmem_tests)
  target_include_directories(tasuki_shmem_tests PRIVATE .)
  target_link_libraries(tasuki_shmem_tests PRIVATE GTest::gtest_main)
  gtest_discover_tests(tasuki_shmem_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
endif()

if(TARGET tasuki-race)
  add_subdirectory(race)
endif()
add_subdirectory(docs)
add_subdirectory(package)
if(NOT TASUKI_SANITIZE)
  add_subdirectory(mistakes)
endif()
if(TASUKI_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
