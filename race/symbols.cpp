#include "symbols.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <sstream>

#include "base/text.hpp"
#include "process.hpp"

namespace tasuki::race {
namespace {

/// Reads what addr2line prints: for each address that itself, and then pairs of a function and a place.
std::vector<json> frames_in(const std::string& printed) {
  std::vector<json> all;
  std::istringstream lines(printed);
  for (std::string function, place; std::getline(lines, function);) {
    if (function.starts_with("0x")) {
      all.push_back(json::array());
      continue;
    }
    if (all.empty() || !std::getline(lines, place)) break;
    json frame = json::object();
    if (function != "??") frame["function"] = function;
    const std::size_t colon = place.rfind(':');
    unsigned line = 0;
    std::from_chars(place.data() + colon + 1, place.data() + place.size(), line);
    if (line != 0)
      frame.update({{"file", std::filesystem::path(place.substr(0, colon)).lexically_normal().string()},
                    {"line", line}});
    all.back().push_back(std::move(frame));
  }
  return all;
}

bool is_cudas(const json& frame) {
  const std::string function = frame.value("function", "");
  const std::string file = frame.value("file", "");
  return function.starts_with("libcudart_static") || function.starts_with("__cuda") ||
         (file.empty() && function.starts_with("cuda")) || function.starts_with("__device_stub") ||
         function.starts_with("__wrapper__device_stub") || file.ends_with("/cuda_runtime.h") ||
         file.ends_with("/device_functions.h") || file.ends_with(".cudafe1.stub.c") ||
         frame.value("module", "").find("/libcudart.so") != std::string::npos;
}

}  // namespace

std::string frame_text(const json& frame) {
  const std::string function = frame.value("function", "");
  if (frame.contains("line"))
    return detail::concat(function, " at ", frame.value("file", ""), ':', frame.value("line", 0));
  // Without debugging information a name is only that of the nearest symbol, which may be another function's.
  return detail::concat(function.empty() ? "?" : "in or after " + function, " at ", frame.value("module", ""),
                        "+0x", std::hex, frame.value("offset", std::uint64_t{0}));
}

bool is_of_system(const json& frame) {
  return frame.value("module", "").find("/libc.so") != std::string::npos ||
         frame.value("function", "") == "_start";
}

json symbolizer::resolve(const json& stack) {
  std::map<std::string, std::vector<std::uint64_t>> wanted;
  for (const json& each : stack) {
    if (!known_.contains({each["module"], each["offset"]})) wanted[each["module"]].push_back(each["offset"]);
  }
  for (const auto& [module, offsets] : wanted) {
    std::vector<std::string> words{"addr2line",   "--addresses", "--demangle",
                                   "--functions", "--inlines",   "--exe=" + module};
    for (const std::uint64_t each : offsets) words.push_back(detail::concat(std::hex, each));
    const std::optional<std::string> printed = module.empty() ? "" : output_of(words);
    lacks_addr2line_ = lacks_addr2line_ || !printed;
    std::vector<json> found = frames_in(printed.value_or(""));
    found.resize(offsets.size(), json::array({json::object()}));
    for (std::size_t i = 0; i != offsets.size(); ++i) known_[{module, offsets[i]}] = found[i];
  }

  json all = json::array();
  for (const json& each : stack) {
    for (json frame : known_.at({each["module"], each["offset"]})) {
      frame.update(each);
      if (!is_cudas(frame)) all.push_back(std::move(frame));
    }
  }
  return all;
}

}  // namespace tasuki::race
