add_executable(tasuki_race_tests analysis_test.cpp kernel_code_test.cpp model_test.cpp)
tasuki_configure(tasuki_race_tests)
tasuki_use_unity(tasuki_race_tests)
target_compile_options(tasuki_race_tests PRIVATE -O0)
target_link_libraries(tasuki_race_tests PRIVATE tasuki_race_analysis GTest::gtest_main)
gtest_discover_tests(tasuki_race_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)

if(NOT TARGET tasuki_race_agent)
  return()
endif()

find_package(nlohmann_json 3.11 REQUIRED)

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

set(cubins ${CMAKE_CURRENT_BINARY_DIR}/cubins)
file(MAKE_DIRECTORY ${cubins})
get_target_property(architectures tasuki_race_agent TASUKI_ARCHITECTURES)
foreach(each IN LISTS architectures)
  add_custom_command(OUTPUT ${cubins}/${each}.cubin DEPENDS kinds_of_access.cu VERBATIM COMMAND ${CMAKE_CUDA_COMPILER}
    --cubin -arch=sm_${each} ${CMAKE_CURRENT_SOURCE_DIR}/kinds_of_access.cu -o ${cubins}/${each}.cubin)
  target_sources(tasuki_race_tests PRIVATE ${cubins}/${each}.cubin)
endforeach()

target_sources(tasuki_race_tests PRIVATE launcher_test.cpp)
target_link_libraries(tasuki_race_tests PRIVATE nlohmann_json::nlohmann_json)
add_dependencies(tasuki_race_tests tasuki-race race_host_cases race_fake_driver)
target_compile_definitions(tasuki_race_tests PRIVATE TASUKI_CUBINS="${cubins}" TASUKI_FAKE_DRIVER="${fake}"
  TASUKI_RACE="$<TARGET_FILE:tasuki-race>" TASUKI_HOST_CASES="$<TARGET_FILE:race_host_cases>")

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
