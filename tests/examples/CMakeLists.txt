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

add_executable(http_server_tests child.cpp http_protocol_test.cpp http_server_test.cpp http_tenants_test.cpp
  sandbox.cpp)
tasuki_configure(http_server_tests)
target_link_libraries(http_server_tests PRIVATE http_server_core http_server_plain GTest::gtest_main)
# As for tasuki_tests: optimising the tests' own code takes far longer than it saves.
target_compile_options(http_server_tests PRIVATE -O0)
add_dependencies(http_server_tests http_server http_server_check)
gtest_discover_tests(http_server_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)

# These check their own results.
set(mended 01 02 03 04 05 06 08 09 10 11 12)
list(TRANSFORM mended REPLACE ".+" migration_\\0_after)
foreach(example quick_start c_server boost_future flow_graph cuda_libraries paged_cache ${mended})
  if(TARGET ${example})
    add_test(NAME ${example} COMMAND ${example})
    set_tests_properties(${example} PROPERTIES TIMEOUT 60 SKIP_RETURN_CODE 77)
  endif()
endforeach()
add_test(NAME migration_07_after COMMAND migration_07_host $<TARGET_FILE:migration_07_after>)
set_tests_properties(migration_07_after PROPERTIES TIMEOUT 60)

# The arena holds just one whole conversation, so threads also wait for pages.
add_test(NAME paged_cache_tight COMMAND paged_cache --conversations 12 --turns 3 --tokens 16 --pages 3)
add_test(NAME paged_cache_too_small COMMAND paged_cache --turns 3 --tokens 16 --pages 2)
set_tests_properties(paged_cache_too_small PROPERTIES PASS_REGULAR_EXPRESSION "needs 3 pages")
set_tests_properties(paged_cache_tight paged_cache_too_small PROPERTIES TIMEOUT 60)
