#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>

namespace tasuki::race {

using json = nlohmann::ordered_json;

/// Such as `main at server.cu:12`.
std::string frame_text(const json& frame);

/// Whether it is the C library's, or the program's entry.
bool is_of_system(const json& frame);

/// Gives frames their functions and source lines, with addr2line.
class symbolizer {
 public:
  /// Each frame has a module and an offset, and gains a function, a file and a line where those are known. One
  /// that has inlined calls becomes several. Those of the CUDA runtime and of nvcc's launch stubs are left out.
  [[nodiscard]] json resolve(const json& stack);

  [[nodiscard]] bool lacks_addr2line() const noexcept { return lacks_addr2line_; }

 private:
  bool lacks_addr2line_ = false;
  std::map<std::pair<std::string, std::uint64_t>, json> known_;
};

}  // namespace tasuki::race
