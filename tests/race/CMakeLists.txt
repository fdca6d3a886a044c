if(NOT TARGET tasuki_race_agent)
  return()
endif()

# With line tables, for the reports.
function(add_cases name)
  add_executable(${name} ${ARGN})
  tasuki_configure(${name})
  target_compile_features(${name} PRIVATE cxx_std_20)
  target_compile_options(${name} PRIVATE "$<IF:$<COMPILE_LANGUAGE:CUDA>,-std=c++20;-Xcompiler=-g1,-g1>")
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
endfunction()

add_cases(race_host_cases host_cases.cpp)
target_link_libraries(race_host_cases PRIVATE CUDA::cuda_driver Threads::Threads)
set_target_properties(race_host_cases PROPERTIES SKIP_BUILD_RPATH ON)

# One file under two names. The loader knows it by its inode, and so has it once.
set(fake ${CMAKE_CURRENT_BINARY_DIR}/fake)
add_library(race_fake_driver SHARED fake_driver.cpp)
tasuki_configure(race_fake_driver)
target_include_directories(race_fake_driver SYSTEM PRIVATE ${SANITIZER_API_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(race_fake_driver PRIVATE tasuki_race_analysis)
set_target_properties(race_fake_driver PROPERTIES OUTPUT_NAME sanitizer-public LIBRARY_OUTPUT_DIRECTORY ${fake})
add_custom_command(TARGET race_fake_driver POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink libsanitizer-public.so ${fake}/libcuda.so.1)

set(check ${CMAKE_CURRENT_SOURCE_DIR}/check-cases $<TARGET_FILE:tasuki-race>)
add_test(NAME race.host_cases_on_a_fake_driver COMMAND ${check} $<TARGET_FILE:race_host_cases>)
set_tests_properties(race.host_cases_on_a_fake_driver PROPERTIES TIMEOUT 180
  ENVIRONMENT "LD_LIBRARY_PATH=${fake};RACE_OPTIONS=--sanitizer ${fake}")

if(TARGET CUDA::cublas)
  add_cases(race_cases stream_cases.cu memory_cases.cu flag_cases.cu graph_cases.cu)
  target_link_libraries(race_cases PRIVATE CUDA::cublas CUDA::cuda_driver)
  set_target_properties(race_cases PROPERTIES SKIP_BUILD_RPATH ON)
  add_cases(race_library_cases library_cases.cu)
  target_link_libraries(race_library_cases PRIVATE tasuki::tasuki CUDA::cublas)
  add_test(NAME race.cases COMMAND ${check} $<TARGET_FILE:race_host_cases> $<TARGET_FILE:race_cases>
    $<TARGET_FILE:race_library_cases>)
  set_tests_properties(race.cases PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
endif()
