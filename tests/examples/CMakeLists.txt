if(NOT TARGET filter_service)
  return()
endif()

find_package(GTest REQUIRED)
include(GoogleTest)

add_executable(filter_service_tests check_test.cpp filter_service_test.cpp sandbox.cpp)
tasuki_configure(filter_service_tests)
target_link_libraries(filter_service_tests PRIVATE filter_service_check GTest::gtest_main)
add_dependencies(filter_service_tests filter_service)
gtest_discover_tests(filter_service_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)

# These check their own results.
foreach(example quick_start boost_future flow_graph)
  if(TARGET ${example})
    add_test(NAME ${example} COMMAND ${example})
    set_tests_properties(${example} PROPERTIES TIMEOUT 60)
  endif()
endforeach()
