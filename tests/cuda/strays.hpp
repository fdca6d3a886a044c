#pragma once

// Work that names no stream of the job's. strays.cu is compiled once for each meaning of the null stream.

#include <vector>

#include "support/kernels.hpp"

namespace tasuki::testing {

struct stray {
  const char* name;
  void (*add_one)(words to);
};

struct strays {
  const char* name;
  std::vector<stray> ways;
  void (*preload_kernels)(runtime& rt);
  void (*hold)(gate_words* gate);
  void (*clear)(words all);
};

strays legacy_strays();
strays per_thread_strays();

}  // namespace tasuki::testing
