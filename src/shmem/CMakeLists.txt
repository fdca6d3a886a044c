# All but NVSHMEM itself, which the tests run on a fabric of their own.
add_library(tasuki_shmem_logic OBJECT EXCLUDE_FROM_ALL
  collectives.cpp handoff.cpp membership.cpp symmetric_heap.cpp world.cpp)
# Linking tasuki would bring a shared one into the tests, beside their static one.
target_include_directories(tasuki_shmem_logic PRIVATE .. ${tasuki_headers})
target_compile_definitions(tasuki_shmem_logic PRIVATE $<TARGET_PROPERTY:tasuki,INTERFACE_COMPILE_DEFINITIONS>)
target_compile_features(tasuki_shmem_logic PRIVATE cxx_std_20)
set_target_properties(tasuki_shmem_logic PROPERTIES POSITION_INDEPENDENT_CODE ON)
tasuki_use_unity(tasuki_shmem_logic)
tasuki_configure(tasuki_shmem_logic)

if(TASUKI_WITH_CUDA AND TASUKI_SHMEM)
  include(${PROJECT_SOURCE_DIR}/cmake/nvshmem.cmake)
endif()
if(NOT TARGET tasuki::nvshmem)
  if(TASUKI_SHMEM AND NOT TASUKI_SHMEM STREQUAL AUTO)
    message(FATAL_ERROR "tasuki::shmem needs the CUDA backend, and NVSHMEM 3.4 or later in NVSHMEM_ROOT")
  endif()
  return()
endif()
message(STATUS "tasuki: tasuki::shmem, with ${NVSHMEM_HOST_LIBRARY}")

# Always static, because its kernels and the program's must be linked with one copy of NVSHMEM's device state. A
# shared tasuki does not export its text functions, so they are here too.
add_library(tasuki_shmem STATIC
  nvshmem.cpp nvshmem_kernels.cu nvshmem_settings.cpp ../base/text.cpp $<TARGET_OBJECTS:tasuki_shmem_logic>)
# The linker can leave out the second copy only if it is an object by itself.
set_source_files_properties(../base/text.cpp TARGET_DIRECTORY tasuki tasuki_shmem
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_library(tasuki::shmem ALIAS tasuki_shmem)
target_include_directories(tasuki_shmem PRIVATE .. ${Boost_INCLUDE_DIRS})
target_link_libraries(tasuki_shmem PUBLIC tasuki tasuki::nvshmem PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(tasuki_shmem PROPERTIES
  EXPORT_NAME shmem POSITION_INDEPENDENT_CODE ON CUDA_SEPARABLE_COMPILATION ON)
tasuki_configure(tasuki_shmem)
