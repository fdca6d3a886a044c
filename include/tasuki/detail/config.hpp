#pragma once

// Every header comes here before it declares anything.

#if __cplusplus < 202002L
#error "tasuki needs C++20: compile with -std=c++20"
#include <stopping here>  // only a missing file keeps the compiler from going on to pages of other errors
#endif

#include <tasuki/detail/export.hpp>
