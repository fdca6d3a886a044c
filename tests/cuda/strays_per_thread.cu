// CMakeLists.txt compiles this with --default-stream per-thread.
#include "strays.cu"  // NOLINT(bugprone-suspicious-include)
