# What depends on how the library is linked. consumer/ is a project of its own, which scripts/check-package builds.

foreach(kind static shared)
  set(plugin tasuki_plugin_${kind})
  add_library(${plugin} MODULE plugin.cpp)
  target_link_libraries(${plugin} PRIVATE tasuki_${kind})
  tasuki_configure(${plugin})
  target_compile_options(${plugin} PRIVATE -O0)
  target_link_options(${plugin} PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/plugin.map")
  set_target_properties(${plugin} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")

  add_test(NAME package.unload_${kind} COMMAND tasuki_unload ${kind} $<TARGET_FILE:${plugin}>)
  set_tests_properties(package.unload_${kind} PROPERTIES TIMEOUT 180)
endforeach()

# It links neither the library nor oneTBB, or they would stay loaded for that reason.
add_executable(tasuki_unload unload.cpp)
target_compile_features(tasuki_unload PRIVATE cxx_std_20)
target_link_libraries(tasuki_unload PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
tasuki_configure(tasuki_unload)
add_dependencies(tasuki_unload tasuki_plugin_static tasuki_plugin_shared)

if(TASUKI_WITH_CUDA)
  add_library(tasuki_graph_module SHARED graph_module.cu)
  target_link_libraries(tasuki_graph_module PRIVATE tasuki_shared)
  tasuki_configure(tasuki_graph_module)

  add_executable(tasuki_bad_launch bad_launch.cu)
  target_link_libraries(tasuki_bad_launch PRIVATE tasuki_graph_module tasuki_shared)
  tasuki_configure(tasuki_bad_launch)
  add_test(NAME package.bad_launch COMMAND tasuki_bad_launch)
  set_tests_properties(package.bad_launch PROPERTIES TIMEOUT 60 SKIP_RETURN_CODE 77)
endif()
