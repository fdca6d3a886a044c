#include "suppressions.hpp"

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <fstream>
#include <ranges>
#include <sstream>
#include <stdexcept>

#include "base/text.hpp"
#include "channel.hpp"

namespace tasuki::race {
namespace {

using detail::concat;
using detail::quote;

/// Only `*` is special, since C++ names are full of brackets.
bool has(std::string_view text, std::string_view pattern) {
  // Line 12 is not line 120.
  const std::string_view number =
      pattern.substr(std::min(pattern.find_last_not_of("0123456789"), pattern.size()));
  if (number.size() > 1 && number.starts_with(':') && !text.ends_with(number)) return false;
  for (const auto part : std::views::split(pattern, '*')) {
    const std::string_view wanted(part.begin(), part.end());
    const std::size_t at = text.find(wanted);
    if (at == std::string_view::npos) return false;
    text.remove_prefix(at + wanted.size());
  }
  return true;
}

std::vector<std::string> names_in(const json& finding) {
  std::vector<std::string> all{finding.value("job", ""), finding.value("buffer", "")};
  for (const json& side : finding["sides"]) {
    all.push_back(side["name"]);
    for (const json& frame : side["stack"]) {
      if (!is_of_system(frame)) all.insert(all.end(), {frame_text(frame), frame.value("module", "")});
    }
  }
  return all;
}

}  // namespace

void suppressions::read(const std::filesystem::path& file) {
  const std::string name = quote(file.string());
  std::ifstream in(file, std::ios::binary);
  std::string text(max_file_bytes + 1, '\0');
  in.read(text.data(), std::ssize(text));
  if (!in.is_open() || in.bad())
    throw std::runtime_error(concat("cannot read ", name, ": ", std::generic_category().message(errno)));
  text.resize(static_cast<std::size_t>(in.gcount()));
  if (text.size() > max_file_bytes) throw std::runtime_error(name + " is larger than 1 MiB");
  if (text.find('\0') != std::string::npos)
    throw std::runtime_error(name + " is UTF-16 or no text; save it as UTF-8");
  if (constexpr std::string_view mark = "\xef\xbb\xbf"; text.starts_with(mark)) text.erase(0, mark.size());
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');

  std::istringstream lines(text);
  std::string line;
  for (std::size_t number = 1; std::getline(lines, line); ++number) {
    boost::trim(line);
    if (line.empty() || line.starts_with('#')) continue;
    const std::size_t colon = std::min(line.find(':'), line.size() - 1);
    const rule added{boost::trim_copy(line.substr(0, colon)), boost::trim_copy(line.substr(colon + 1))};
    const bool is_kind = added.kind == "any" || std::ranges::count(channel::finding_names, added.kind) != 0;
    if (!is_kind || added.pattern.empty()) {
      std::string kinds = "any";
      for (const char* each : channel::finding_names) kinds += concat(", ", each);
      throw std::runtime_error(
          concat(name, ", line ", number, ": expected KIND:PATTERN, where KIND is one of ", kinds));
    }
    rules_.push_back(added);
  }
}

bool suppressions::match(const json& finding) {
  const std::vector<std::string> names = names_in(finding);
  for (rule& each : rules_) {
    if (each.kind != "any" && each.kind != finding.value("kind", "")) continue;
    if (std::ranges::none_of(names, [&](const std::string& name) { return has(name, each.pattern); })) continue;
    ++each.matches;
    return true;
  }
  return false;
}

json suppressions::tally() const {
  json all = json::array();
  for (const rule& each : rules_)
    all.push_back({{"rule", each.kind + ':' + each.pattern}, {"findings", each.matches}});
  return all;
}

}  // namespace tasuki::race
