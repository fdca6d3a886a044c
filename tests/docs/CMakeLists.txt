# Compiles the code in the README and the manual, so that it cannot go stale.

# Sets `out` to the page's ```cpp blocks, and its ```cuda blocks for nvcc alone.
function(code_of page out)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  file(READ ${page} text)
  set(code "")
  while(text MATCHES "```(cpp|cuda)\n(.*)")
    set(language ${CMAKE_MATCH_1})
    set(text "${CMAKE_MATCH_2}")
    string(FIND "${text}" "```" end)
    string(SUBSTRING "${text}" 0 ${end} block)
    if(language STREQUAL cuda)
      set(block "#ifdef __CUDACC__\n${block}#endif\n")
    endif()
    string(APPEND code "${block}")
  endwhile()
  set(${out} "${code}" PARENT_SCOPE)
endfunction()

code_of(${PROJECT_SOURCE_DIR}/README.md shown)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/quick_start.cu)
file(READ ${PROJECT_SOURCE_DIR}/examples/quick_start.cu built)
if(NOT shown STREQUAL built)
  message(SEND_ERROR "The program in README.md is not examples/quick_start.cu")
endif()

# The guide's code is a whole program, so it is linked and run.
set(guide_page ${PROJECT_SOURCE_DIR}/docs/guide.md)
code_of(${guide_page} guide)
file(CONFIGURE OUTPUT guide.cu CONTENT "@guide@" @ONLY)
tasuki_add_program(tasuki_guide ${CMAKE_CURRENT_BINARY_DIR}/guide.cu)
# A request may time out on a busy machine. Any other line must be a reply of 2 or 3.
add_test(NAME guide COMMAND bash -c [[set -o pipefail; "$0" 2>&1 | { ! grep -Ev '^[23]$|time limit'; }]]
  $<TARGET_FILE:tasuki_guide>)
set_tests_properties(guide PROPERTIES TIMEOUT 120)

set(manual "#include <algorithm>\n#include <cstdio>\n#include <cstdlib>\n#include <tasuki/tasuki.hpp>\n")
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
list(REMOVE_ITEM pages ${guide_page})
foreach(page IN LISTS pages)
  code_of(${page} code)
  string(APPEND manual "${code}")
endforeach()
file(CONFIGURE OUTPUT manual.cu CONTENT "@manual@" @ONLY)

add_library(tasuki_manual OBJECT ${CMAKE_CURRENT_BINARY_DIR}/manual.cu)
target_link_libraries(tasuki_manual PRIVATE tasuki::tasuki)
tasuki_configure(tasuki_manual)

# A block that names a migration example must be a piece of it, apart from white space.
file(READ ${PROJECT_SOURCE_DIR}/docs/migration.md text)
while(text MATCHES "```c\\+\\+ ([^\n]+)\n([^`]*)```(.*)")
  set(source ${PROJECT_SOURCE_DIR}/examples/migration/${CMAKE_MATCH_1})
  set(text "${CMAKE_MATCH_3}")
  string(REGEX REPLACE "[ \n]" "" shown "${CMAKE_MATCH_2}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} built)
  string(REGEX REPLACE "[ \n]" "" built "${built}")
  string(FIND "${built}" "${shown}" found)
  if(found EQUAL -1)
    message(SEND_ERROR "docs/migration.md shows code that is not in ${source}")
  endif()
endwhile()
