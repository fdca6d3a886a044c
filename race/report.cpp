#include "report.hpp"

#include <iostream>
#include <stdexcept>

#include "base/text.hpp"
#include "wording.hpp"

namespace tasuki::race {
namespace {

std::string dump(const json& value, int indent) {
  return value.dump(indent, ' ', false, json::error_handler_t::replace);
}

/// Where a side is in the program: the first few source lines of its stack, or without those its first frames.
/// The compiler may make many instructions of one line, and the C library has many ways to copy.
std::string place_of(const json& side) {
  const json& stack = side["stack"];
  const auto is_users = [](const json& frame) {
    return frame.value("module", "").find("/libc.so") == std::string::npos;
  };
  std::string place = side["name"];
  std::size_t frames = 0;
  for (const json& each : stack) {
    if (!is_users(each)) continue;
    place += each.contains("line") ? dump({each["file"], each["line"]}, -1)
                                   : dump({each["module"], each["offset"]}, -1);
    if (++frames == 6) break;
  }
  return place;
}

}  // namespace

report::report(const command& asked) : asked_(asked) {
  for (const auto& each : asked.suppressions) unwanted_.read(each);
  if (asked.output.empty()) return;
  for (const auto& each : asked.suppressions) {
    if (std::error_code ignored; std::filesystem::equivalent(each, asked.output, ignored))
      throw std::runtime_error("--output names a file of suppressions");
  }
  file_.open(asked.output);
  write("");
}

void report::write(const std::string& text) {
  if (asked_.output.empty()) {
    std::cerr << text;
  } else if (!(file_ << text << std::flush)) {
    throw std::system_error(errno, std::generic_category(),
                            "cannot write " + detail::quote(asked_.output.string()));
  }
}

void report::add(const std::string& line) {
  json finding = json::parse(line);
  std::set<std::string> places{finding["kind"]};
  for (json& side : finding["sides"]) {
    side["stack"] = symbols_.resolve(side["stack"]);
    places.insert(place_of(side));
  }
  if (!seen_.insert(std::move(places)).second || unwanted_.match(finding)) return;
  finding["allocation"]["stack"] = symbols_.resolve(finding["allocation"]["stack"]);
  explain(finding);
  findings_.push_back(finding);
  if (!asked_.json) write(finding_text(finding, findings_.size()));
}

void report::finish(const channel::counters& counted, const std::string& error) {
  json summary{{"findings", findings_.size()},
               {"kernels", counted.kernels.load()},
               {"copies", counted.copies.load()},
               {"suppressions", unwanted_.tally()},
               {"not_checked", not_checked(counted)}};
  if (!error.empty()) summary["error"] = error;
  write(asked_.json ? dump({{"findings", findings_}, {"summary", summary}}, 2) + '\n' : summary_text(summary));
}

}  // namespace tasuki::race
