# How the project's own targets are compiled.

# Warnings and sanitizers. Sources ending in .cu are compiled as C++ in a build without CUDA.
function(tasuki_configure target)
  set(warnings -Wall -Wextra -Wshadow -Wconversion)
  list(JOIN warnings "," host_warnings)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:C,CXX>:${warnings};-Wpedantic>"
    "$<$<COMPILE_LANGUAGE:CXX>:-Wnon-virtual-dtor>"
    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=${host_warnings},-Wnon-virtual-dtor>")
  # This warning is for headers, and GCC takes each file of a unity build for one.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
  if(TASUKI_WERROR)
    target_compile_options(${target} PRIVATE
      "$<$<COMPILE_LANGUAGE:C,CXX>:-Werror>"
      "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings;-Xcompiler=-Werror>")
  endif()

  if(TASUKI_SANITIZE)
    target_compile_options(${target} PRIVATE
      "$<$<COMPILE_LANGUAGE:C,CXX>:-fsanitize=${TASUKI_SANITIZE};-fno-sanitize-recover=all;-fno-omit-frame-pointer>")
    string(REPLACE "," "$<COMMA>" sanitizers "${TASUKI_SANITIZE}")
    target_link_options(${target} PUBLIC "$<HOST_LINK:-fsanitize=${sanitizers}>")
  endif()

  if(NOT TASUKI_WITH_CUDA)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cu$")
    if(sources)
      set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
    endif()
  endif()
endfunction()

# Compiles a target's sources in groups, as CMAKE_UNITY_BUILD does, unless that is OFF.
function(tasuki_use_unity target)
  if(NOT DEFINED CMAKE_UNITY_BUILD OR CMAKE_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON ${ARGN})
  endif()
endfunction()

# A program that links the library: tasuki_add_program(NAME SOURCE...).
function(tasuki_add_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE tasuki::tasuki)
  tasuki_configure(${name})
endfunction()

# Adds the source that reads a program's command line. Optimising CLI11 would take longer than all the rest.
function(tasuki_add_command_line target source)
  find_package(CLI11 2.1 REQUIRED)
  target_sources(${target} PRIVATE ${source})
  target_link_libraries(${target} PRIVATE CLI11::CLI11)
  set_source_files_properties(${source} PROPERTIES
    COMPILE_OPTIONS -O0 INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/examples)
endfunction()

# What docs/remote-atomics.md asks of a program that uses tasuki::shmem.
function(tasuki_use_shmem target)
  target_link_libraries(${target} PRIVATE tasuki::shmem)
  set_target_properties(${target} PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_RESOLVE_DEVICE_SYMBOLS ON)
endfunction()
