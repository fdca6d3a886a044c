set(tasuki_headers ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include)

# What makes a target the library, apart from its sources. The tests make a second one from the same objects.
function(tasuki_make_library target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${tasuki_headers}>")
  target_link_libraries(${target} PUBLIC tasuki_hooks Threads::Threads PRIVATE Boost::thread TBB::tbb ${CMAKE_DL_LIBS})
  # CMake 3.25 cannot ask nvcc for C++20, and for_each needs lambdas that run on the device. Without the last flag
  # nvcc only warns of std::max or std::array in one, and drops the code. A program's .cu files need all three
  # even where the library has no CUDA backend.
  target_compile_options(${target} INTERFACE
    "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;--extended-lambda;--expt-relaxed-constexpr>")
  if(TASUKI_WITH_CUDA)
    target_compile_definitions(${target} PUBLIC TASUKI_WITH_CUDA)
    # Public for a shared library too, since each module's hooks call a CUDA runtime of its own.
    target_link_libraries(${target} PUBLIC CUDA::cudart_static)
  endif()
  tasuki_configure(${target})

  get_target_property(type ${target} TYPE)
  if(type STREQUAL SHARED_LIBRARY)
    set(exports ${PROJECT_SOURCE_DIR}/src/exports.map)
    target_link_options(${target} PRIVATE "LINKER:--version-script=${exports}")
    # The headers lay out types that the library reads, so only a patch release can replace it without a rebuild.
    set_target_properties(${target} PROPERTIES
      LINK_DEPENDS ${exports} VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  endif()
endfunction()
