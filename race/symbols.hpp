#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>

namespace tasuki::race {

using json = nlohmann::ordered_json;

/// Gives frames their functions and source lines, with addr2line.
class symbolizer {
 public:
  /// Each frame has a module and an offset, and gains a function, a file and a line where those are known. One
  /// that has inlined calls becomes several. Those of the CUDA runtime and of nvcc's launch stubs are left out.
  [[nodiscard]] json resolve(const json& stack);

 private:
  std::map<std::pair<std::string, std::uint64_t>, json> known_;
};

}  // namespace tasuki::race
