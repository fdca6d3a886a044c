tasuki_add_program(paged_cache decode.cu main.cpp page_cache.cpp reference.cpp server.cpp)
tasuki_add_command_line(paged_cache arguments.cpp)
target_link_libraries(paged_cache PRIVATE Threads::Threads)
