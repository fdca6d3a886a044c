# tasuki-race. Its analysis and its launcher build anywhere. The agent, which it preloads, needs the Sanitizer API.

include(GNUInstallDirs)
find_package(CLI11 2.1 QUIET)
find_package(nlohmann_json 3.11 QUIET)
if(NOT (CLI11_FOUND AND nlohmann_json_FOUND))
  if(NOT TASUKI_RACE STREQUAL AUTO)
    message(FATAL_ERROR "TASUKI_RACE needs CLI11 2.1 and nlohmann/json 3.11")
  endif()
  message(STATUS "tasuki: no tasuki-race (it needs CLI11 2.1 and nlohmann/json 3.11)")
  return()
endif()

set(src ${PROJECT_SOURCE_DIR}/src)
add_library(tasuki_race_analysis STATIC ${src}/race/analysis.cpp ${src}/race/bodies.cpp ${src}/race/byte_set.cpp
  ${src}/race/host_code.cpp ${src}/race/kernel_code.cpp ${src}/race/timelines.cpp)
target_include_directories(tasuki_race_analysis PUBLIC ${src} .)
target_compile_features(tasuki_race_analysis PUBLIC cxx_std_20)
set_target_properties(tasuki_race_analysis PROPERTIES POSITION_INDEPENDENT_CODE ON)
tasuki_configure(tasuki_race_analysis)

# The build tree has the layout of an installation, so that one relative path serves both.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR} OUTPUT_VARIABLE to_libraries)
set(agent_folder ${to_libraries}/tasuki)

if(TASUKI_WITH_CUDA AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT TASUKI_SANITIZE)
  set(hints ${SANITIZER_API_ROOT} $ENV{SANITIZER_API_ROOT} ${CUDAToolkit_BIN_DIR}/../compute-sanitizer ${CUDAToolkit_BIN_DIR}/..)
  find_path(SANITIZER_API_INCLUDE_DIR sanitizer_patching.h HINTS ${hints} PATH_SUFFIXES include)
  find_library(SANITIZER_API_LIBRARY sanitizer-public HINTS ${hints} PATH_SUFFIXES lib)
endif()
set(sanitizer_folder /usr/local/cuda/compute-sanitizer)
if(SANITIZER_API_INCLUDE_DIR AND SANITIZER_API_LIBRARY AND TARGET CUDA::cuda_driver)
  cmake_path(GET SANITIZER_API_LIBRARY PARENT_PATH sanitizer_folder)
  add_subdirectory(agent)
elseif(TASUKI_RACE STREQUAL AUTO)
  message(STATUS "tasuki: tasuki-race will check nothing (its agent needs CUDA, x86-64, and the Sanitizer API or SANITIZER_API_ROOT)")
else()
  message(FATAL_ERROR "TASUKI_RACE needs CUDA, x86-64, and NVIDIA's Sanitizer API: name its folder in SANITIZER_API_ROOT")
endif()

add_library(tasuki_race_report STATIC process.cpp report.cpp suppressions.cpp symbols.cpp wording.cpp ${src}/base/text.cpp)
target_link_libraries(tasuki_race_report PUBLIC tasuki_race_analysis nlohmann_json::nlohmann_json Boost::headers)
tasuki_configure(tasuki_race_report)
# The JSON library takes long to parse, and longer to optimise.
target_compile_options(tasuki_race_report PRIVATE -O0)

add_executable(tasuki-race main.cpp needs.cpp)
tasuki_add_command_line(tasuki-race command.cpp)
target_link_libraries(tasuki-race PRIVATE tasuki_race_report ${CMAKE_DL_LIBS})
set_source_files_properties(needs.cpp PROPERTIES COMPILE_DEFINITIONS
  "TASUKI_AGENT_PATH=\"${agent_folder}/libtasuki-race.so\";TASUKI_SANITIZER_FOLDER=\"${sanitizer_folder}\"")
set_target_properties(tasuki-race PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
tasuki_configure(tasuki-race)
if(TARGET tasuki_race_agent)
  add_dependencies(tasuki-race tasuki_race_agent)
endif()
if(TASUKI_INSTALL)
  install(TARGETS tasuki-race)
endif()
