# A patch cannot be compiled at run time, so there is machine code for every family of cards.
execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE cards COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[0-9]+" cards "${cards}")
list(FILTER cards INCLUDE REGEX "^(75|([89]|[1-9][0-9])0)$")
list(TRANSFORM cards REPLACE "(.+)" "-gencode=arch=compute_\\1,code=sm_\\1" OUTPUT_VARIABLE for_all_cards)

function(add_image name)
  add_custom_command(OUTPUT ${name}.fatbin
    COMMAND ${CMAKE_CUDA_COMPILER} --fatbin -std=c++17 --Werror=all-warnings ${for_all_cards} ${ARGN} -I${src}
      -I${SANITIZER_API_INCLUDE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cu -o ${name}.fatbin
    DEPENDS ${name}.cu ${src}/race/access_table.hpp VERBATIM)
endfunction()
add_image(patch --compile-as-tools-patch)
add_image(hand_over)
add_custom_command(OUTPUT images.o
  COMMAND ${CMAKE_CXX_COMPILER} -c ${CMAKE_CURRENT_SOURCE_DIR}/images.S -o images.o
  DEPENDS images.S patch.fatbin hand_over.fatbin VERBATIM)

add_library(tasuki_race_agent MODULE calls.cpp faults.cpp findings_file.cpp graph_shape.cpp graphs.cpp memory.cpp modules.cpp
  monitor.cpp pages.cpp stacks.cpp start.cpp streams.cpp system_calls.cpp tables.cpp work.cpp images.o)
tasuki_configure(tasuki_race_agent)
target_include_directories(tasuki_race_agent SYSTEM PRIVATE ${SANITIZER_API_INCLUDE_DIR})
# Signal handlers use its thread-locals.
target_compile_options(tasuki_race_agent PRIVATE -ftls-model=initial-exec)
# The program may bring a C++ library of another age. The launcher preloads the Sanitizer library, wherever that is.
target_link_options(tasuki_race_agent PRIVATE -static-libstdc++ LINKER:-z,lazy
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(tasuki_race_agent PRIVATE tasuki_race_analysis nlohmann_json::nlohmann_json Boost::headers
  ${SANITIZER_API_LIBRARY} CUDA::cuda_driver ${CMAKE_DL_LIBS})
set_target_properties(tasuki_race_agent PROPERTIES OUTPUT_NAME tasuki-race SKIP_BUILD_RPATH ON UNITY_BUILD OFF
  TASUKI_ARCHITECTURES "${cards}"  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/${agent_folder})
if(TASUKI_INSTALL)
  install(TARGETS tasuki_race_agent DESTINATION ${CMAKE_INSTALL_LIBDIR}/tasuki)
endif()
