# A library of its own, so that the tests can show that the check rejects wrong results.
add_library(filter_service_check STATIC check.cpp)
tasuki_configure(filter_service_check)
target_include_directories(filter_service_check INTERFACE ..)
target_compile_features(filter_service_check PUBLIC cxx_std_20)
# Results are compared bit for bit, so the host's compiler must not fuse a multiplication with an addition.
target_compile_options(filter_service_check PUBLIC
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-ffp-contract=off>")

tasuki_add_program(filter_service
  chunk_reader.cpp
  chunk_writer.cpp
  foreign_format.cpp
  kernels.cu
  looks_like_text.cpp
  main.cpp
  service.cpp
  signal_source.cpp
  thread_group.cpp)
tasuki_add_command_line(filter_service arguments.cpp)
target_link_libraries(filter_service PRIVATE filter_service_check Boost::headers Threads::Threads)
