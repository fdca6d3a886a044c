# What needs only the C and C++ runtimes, so that the checking client can be carried to any host.
add_library(http_server_plain STATIC check/client.cpp)
tasuki_configure(http_server_plain)
target_include_directories(http_server_plain INTERFACE ..)
target_compile_features(http_server_plain PUBLIC cxx_std_20)
target_link_libraries(http_server_plain PUBLIC Threads::Threads)

add_executable(http_server_check check/main.cpp)
tasuki_configure(http_server_check)
find_package(CLI11 2.1 REQUIRED)
target_link_libraries(http_server_check PRIVATE http_server_plain CLI11::CLI11)

# A library, so that the tests can hold or break the device under it without compiling Beast again.
add_library(http_server_core STATIC filter.cu framing.cpp metrics.cpp server.cpp service.cpp tenants.cpp)
tasuki_configure(http_server_core)
target_link_libraries(http_server_core PUBLIC tasuki::tasuki PRIVATE Boost::headers)
# Beast 1.74 wrongly asserts that the five bytes of an empty chunked body do not arrive one at a time.
target_compile_definitions(http_server_core PRIVATE BOOST_DISABLE_ASSERTS)
if(TASUKI_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC warns that the sanitizer ignores Asio's fences. That could add a false report, but cannot hide a race.
  set_source_files_properties(server.cpp PROPERTIES COMPILE_OPTIONS -Wno-tsan)
endif()

tasuki_add_program(http_server main.cpp)
tasuki_add_command_line(http_server arguments.cpp)
target_link_libraries(http_server PRIVATE http_server_core)
