# scripts/bundle expects each example's program to be named after its file or folder.
tasuki_add_program(quick_start quick_start.cu)
add_subdirectory(filter_service)
