# The compiled half of the Python package. pip builds it, by pyproject.toml.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind 3.1 CONFIG REQUIRED)

nanobind_add_module(_core NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN tasuki
  core/arrays.cpp core/interpreter.cpp core/module.cpp core/verbs.cpp)
target_link_libraries(_core PRIVATE tasuki::tasuki)
# Or its CUDA runtime and its copy of the library could be mixed up with those of another module.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
tasuki_configure(_core)
install(TARGETS _core LIBRARY DESTINATION tasuki)
