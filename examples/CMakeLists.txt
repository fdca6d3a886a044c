# scripts/bundle expects each example's program to be named after its file or folder.
tasuki_add_program(quick_start quick_start.cu)
enable_language(C)
add_subdirectory(c_server)
add_subdirectory(filter_service)
add_subdirectory(http_server)
add_subdirectory(migration)
add_subdirectory(paged_cache)

if(TARGET CUDA::cublas)
  tasuki_add_program(cuda_libraries cuda_libraries.cu)
  target_link_libraries(cuda_libraries PRIVATE CUDA::cublas)
endif()

tasuki_add_program(boost_future boost_future.cu)
target_link_libraries(boost_future PRIVATE Boost::thread)

# The graph's nodes synchronise inside libtbb, which is not instrumented, so ThreadSanitizer reports false races.
if(NOT TASUKI_SANITIZE MATCHES thread)
  tasuki_add_program(flow_graph flow_graph.cu)
  target_link_libraries(flow_graph PRIVATE TBB::tbb)
  if(TASUKI_SANITIZE MATCHES undefined)
    # oneTBB 2021's header casts a graph task after destroying it.
    target_compile_options(flow_graph PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize=vptr>)
  endif()
endif()
