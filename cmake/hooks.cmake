# tasuki_hooks: what every module that links the library gets a copy of, and the flags that send the module's CUDA
# calls through it. Sets tasuki_hook_flags.

if(TASUKI_WITH_CUDA)
  set(hooked_calls ${PROJECT_SOURCE_DIR}/src/hooks/cuda_calls.cpp)
else()
  set(hooked_calls ${PROJECT_SOURCE_DIR}/src/hooks/without_cuda.cpp)
endif()

add_library(tasuki_hooks STATIC ${PROJECT_SOURCE_DIR}/src/hooks/state.cpp ${hooked_calls})
target_compile_features(tasuki_hooks PRIVATE cxx_std_20)
target_include_directories(tasuki_hooks PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(tasuki_hooks SYSTEM PRIVATE ${Boost_INCLUDE_DIRS})
target_link_libraries(tasuki_hooks PRIVATE Threads::Threads)
if(TASUKI_WITH_CUDA)
  target_link_libraries(tasuki_hooks PRIVATE CUDA::cudart_static)
endif()
set_target_properties(tasuki_hooks PROPERTIES
  EXPORT_NAME hooks POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  INTERPROCEDURAL_OPTIMIZATION OFF)
tasuki_configure(tasuki_hooks)

# The first flag links the hooks even if the calls come from a library later on the command line.
set(tasuki_hook_flags --undefined=__wrap___cudaLaunchKernel --wrap=tasuki_needs_its_link_flags)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${hooked_calls})
file(STRINGS ${hooked_calls} hooks REGEX "^TASUKI_[A-Z_]*HOOK")
foreach(hook IN LISTS hooks)
  string(REGEX MATCH "HOOK(_PT..)?\\(([A-Za-z0-9_]+)" unused "${hook}")
  string(TOLOWER "${CMAKE_MATCH_1}" twin)
  list(APPEND tasuki_hook_flags --wrap=${CMAKE_MATCH_2} --wrap=${CMAKE_MATCH_2}${twin})
endforeach()
list(REMOVE_DUPLICATES tasuki_hook_flags)
# As a library and not as link options, which a project with old policies drops behind a private dependency.
list(JOIN tasuki_hook_flags "," hook_options)
target_link_libraries(tasuki_hooks INTERFACE -Wl,${hook_options})
