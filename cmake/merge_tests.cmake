# tasuki_merge_tests(LIST): replaces the test sources in that list by two files that hold their text. Most of a
# test file's time goes to templates that every other one instantiates too. CMake's own unity build would make
# their private names clash, so each anonymous namespace is wrapped in a named one. A file that is not wholly in
# one, or that may depend on its folder or leave a macro behind, stays as it is.
function(tasuki_merge_tests list)
  set(opening "\nnamespace tasuki::testing {\nnamespace {\n")
  set(closing "\n}  // namespace\n}  // namespace tasuki::testing\n")
  set(kept "")
  set(number 0)
  foreach(source IN LISTS ${list})
    file(READ ${source} text)
    if(NOT source MATCHES "_test\\.cpp$" OR NOT text MATCHES "${opening}" OR NOT text MATCHES "${closing}"
       OR text MATCHES "\n#(define|pragma|include \"[^/\"]*\")")
      list(APPEND kept ${source})
      continue()
    endif()
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
    math(EXPR number "${number} + 1")
    math(EXPR part "${number} % 2")
    string(REPLACE "${opening}" "\nnamespace tasuki::testing::file_${number} {\nnamespace {\n" text "${text}")
    string(APPEND merged_${part} "#line 1 \"${source}\"\n${text}")
  endforeach()
  foreach(part 0 1)
    file(CONFIGURE OUTPUT merged_${part}.cpp CONTENT "@merged_${part}@" @ONLY)
    list(PREPEND kept ${CMAKE_CURRENT_BINARY_DIR}/merged_${part}.cpp)
  endforeach()
  set(${list} ${kept} PARENT_SCOPE)
endfunction()
