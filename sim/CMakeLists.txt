# The sanitizers cannot follow its fibers or its heap.
if(TASUKI_SANITIZE)
  return()
endif()

find_package(Boost 1.74 QUIET COMPONENTS context)
if(NOT TARGET Boost::context)
  message(STATUS "Leaving out tasuki-sim, which needs Boost.Context")
  return()
endif()

# The library's own sources, but for those that reach the system. With this folder first on the include path, they
# also get its sync/primitives.hpp.
include(${PROJECT_SOURCE_DIR}/src/sources.cmake)
list(REMOVE_ITEM sources sync/container.cpp sync/parallel.cpp sync/process.cpp sync/system.cpp)
list(APPEND sources hooks/state.cpp)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/src/)
add_library(tasuki_simulated OBJECT ${sources})
target_compile_features(tasuki_simulated PUBLIC cxx_std_20)
target_include_directories(tasuki_simulated PUBLIC . ${PROJECT_SOURCE_DIR}/src ${tasuki_headers})
# In every build type: schedules are many, and a failed assert is a finding.
target_compile_options(tasuki_simulated PUBLIC -O2 -UNDEBUG)
target_link_libraries(tasuki_simulated PUBLIC Boost::context Threads::Threads ${CMAKE_DL_LIBS})
tasuki_configure(tasuki_simulated)
tasuki_use_unity(tasuki_simulated UNITY_BUILD_BATCH_SIZE 16)

add_executable(tasuki-sim
  machine/failure.cpp machine/fiber.cpp machine/heap.cpp machine/journal.cpp machine/scheduler.cpp
  machine/statics.cpp sync/parallel.cpp sync/process.cpp sync/system.cpp main.cpp
  programs/call.cpp programs/device.cpp programs/eviction_scenarios.cpp programs/group_scenarios.cpp
  programs/model.cpp programs/page_table.cpp programs/pool_scenarios.cpp programs/range_scenarios.cpp
  programs/recipe.cpp programs/scenarios.cpp programs/tenant.cpp programs/verbs.cpp programs/work.cpp programs/world.cpp)
target_link_libraries(tasuki-sim PRIVATE tasuki_simulated)
# See machine/statics.cpp.
target_link_options(tasuki-sim PRIVATE LINKER:--wrap=__cxa_guard_acquire,--wrap=__cxa_guard_release)
tasuki_configure(tasuki-sim)
tasuki_use_unity(tasuki-sim UNITY_BUILD_BATCH_SIZE 10)
tasuki_add_command_line(tasuki-sim command.cpp)
# A failure's report looks up the names of functions.
set_target_properties(tasuki-sim PROPERTIES ENABLE_EXPORTS ON)

if(TASUKI_BUILD_TESTS)
  foreach(seed 1 2)
    add_test(NAME sim.seed_${seed} COMMAND tasuki-sim --seed ${seed} --schedules 150000)
  endforeach()
  add_test(NAME sim.digest_repeats
    COMMAND ${CMAKE_COMMAND} -DSIM=$<TARGET_FILE:tasuki-sim> -P ${CMAKE_CURRENT_SOURCE_DIR}/digest_test.cmake)
  add_test(NAME sim.bad_argument COMMAND tasuki-sim --scenario none)
  set_tests_properties(sim.seed_1 sim.seed_2 sim.digest_repeats sim.bad_argument PROPERTIES TIMEOUT 300)
  set_tests_properties(sim.bad_argument PROPERTIES PASS_REGULAR_EXPRESSION "--scenario: none not in")
endif()
