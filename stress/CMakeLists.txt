tasuki_add_program(tasuki-stress
  main.cpp supervisor.cpp trial.cpp work.cpp kernels.cu
  combined.cpp copies.cpp eviction.cpp groups.cpp lifetimes.cpp ordering.cpp ownership.cpp pools.cpp pressure.cpp
  ranges.cpp)
tasuki_add_command_line(tasuki-stress command.cpp)
if(TASUKI_SANITIZE)
  target_compile_definitions(tasuki-stress PRIVATE TASUKI_STRESS_SANITIZED)
endif()

if(TASUKI_BUILD_TESTS)
  add_test(NAME stress.scenarios COMMAND tasuki-stress --threads 1,8 --seconds 6 --seed 1)
  add_test(NAME stress.checked COMMAND tasuki-stress --threads 1,8 --seconds 6 --seed 1 --check)
  add_test(NAME stress.bad_argument COMMAND tasuki-stress --threads 8,0)
  set_tests_properties(stress.scenarios stress.checked stress.bad_argument PROPERTIES TIMEOUT 180)
  set_tests_properties(stress.bad_argument PROPERTIES PASS_REGULAR_EXPRESSION "--threads: '0' is not a whole number")

  # The races are real, so a sanitizer would end the program before checking mode could report them.
  if(NOT TASUKI_SANITIZE)
    add_test(NAME stress.racy COMMAND tasuki-stress --threads 1,8 --seed 1 --racy)
    set_tests_properties(stress.racy PROPERTIES TIMEOUT 180)
  endif()
endif()
