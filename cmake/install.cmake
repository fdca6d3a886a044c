# The install rules, the CMake and pkg-config packages, and the archive. Nothing installed names its own prefix.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(generated ${PROJECT_BINARY_DIR}/installed)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tasuki)
get_target_property(library_type tasuki TYPE)

install(TARGETS tasuki tasuki_hooks EXPORT tasuki INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/tasuki ${PROJECT_BINARY_DIR}/include/tasuki TYPE INCLUDE)

install(EXPORT tasuki NAMESPACE tasuki:: FILE tasuki-targets.cmake DESTINATION ${package_folder})
if(TARGET tasuki_shmem)
  install(TARGETS tasuki_shmem EXPORT tasuki-shmem)
  install(EXPORT tasuki-shmem NAMESPACE tasuki:: FILE tasuki-shmem-targets.cmake DESTINATION ${package_folder})
  install(FILES ${CMAKE_CURRENT_LIST_DIR}/nvshmem.cmake DESTINATION ${package_folder})
endif()
configure_file(${CMAKE_CURRENT_LIST_DIR}/tasuki-config.cmake.in ${generated}/tasuki-config.cmake @ONLY)
# A program written against a release keeps working with every later one.
write_basic_package_version_file(${generated}/tasuki-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${generated}/tasuki-config.cmake ${generated}/tasuki-config-version.cmake DESTINATION ${package_folder})

block()
  set(here ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${here} OUTPUT_VARIABLE to_headers)
  set(variables "")
  set(cflags "")
  set(libs "")
  # Only one kind of library is installed, so what a static one needs is not left to `pkg-config --static`.
  if(library_type STREQUAL STATIC_LIBRARY)
    string(APPEND libs " -L$<TARGET_FILE_DIR:Boost::thread> -lboost_thread -L$<TARGET_FILE_DIR:TBB::tbb> -ltbb")
  endif()
  if(TASUKI_WITH_CUDA)
    list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_headers)
    set(variables "cudaincludedir=${cuda_headers}\ncudalibdir=$<TARGET_FILE_DIR:CUDA::cudart_static>\n")
    set(cflags " -DTASUKI_WITH_CUDA -isystem \${cudaincludedir}")
    string(APPEND libs " -L\${cudalibdir} -lcudart_static -lrt")
  endif()
  # nvcc takes no -Wl, and tools that read this file drop a repeated -Xlinker. So there is one, and the host
  # compiler puts the words of a response file after it.
  set(flags ${tasuki_hook_flags})
  list(JOIN flags "\n-Wl," flags)
  file(CONFIGURE OUTPUT ${generated}/tasuki-hooks.rsp CONTENT "${flags}\n")
  install(FILES ${generated}/tasuki-hooks.rsp DESTINATION ${CMAKE_INSTALL_LIBDIR})
  configure_file(${CMAKE_CURRENT_LIST_DIR}/tasuki.pc.in ${generated}/tasuki.pc.in @ONLY)
  file(GENERATE OUTPUT ${generated}/tasuki-$<CONFIG>.pc INPUT ${generated}/tasuki.pc.in)
  install(FILES ${generated}/tasuki-$<CONFIG>.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig RENAME tasuki.pc)
endblock()

# CPack's settings are global, so they are left to the project that includes this one.
if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "^${PROJECT_SOURCE_DIR}/(build/|[.]git)" "^${PROJECT_BINARY_DIR}/")
  include(CPack)
endif()
