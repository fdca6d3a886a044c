#include "report.hpp"

#include <sys/wait.h>

#include <algorithm>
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
  std::string place = side["name"];
  std::size_t frames = 0;
  for (const json& each : stack) {
    if (is_of_system(each)) continue;
    place += each.contains("line") ? dump({each["file"], each["line"]}, -1)
                                   : dump({each["module"], each["offset"]}, -1);
    if (++frames == 6) break;
  }
  return place;
}

}  // namespace

report::report(const command& asked) : asked_(asked) {
  if (asked.output.empty()) return;
  const auto is_output = [&](const std::filesystem::path& each) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(each, ignored) &&
           std::filesystem::equivalent(each, asked.output, ignored);
  };
  if (std::ranges::any_of(asked.suppressions, is_output) || std::ranges::any_of(asked.program, is_output))
    throw std::runtime_error(
        "--output names a file that is also the program, one of its arguments, or the suppressions");
  // Standard output may be a log that has other text in it.
  const std::string name = asked.output == "-" ? "/dev/stdout" : asked.output;
  const bool is_shared = name.starts_with("/dev/std") || name.starts_with("/dev/fd/");
  file_.open(name, is_shared ? std::ios::app : std::ios::trunc);
  write("");
}

void report::read_suppressions() {
  for (const auto& each : asked_.suppressions) unwanted_.read(each);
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

void report::finish(const channel::counters& counted, const std::optional<ending>& program,
                    const std::string& error) {
  json summary{{"findings", findings_.size()},
               {"kernels", counted.kernels.load()},
               {"copies", counted.copies.load()},
               {"suppressions", unwanted_.tally()},
               {"not_checked", not_checked(counted)}};
  json notes = json::array();
  if (symbols_.lacks_addr2line())
    notes.push_back("there are no source lines, because addr2line is not on PATH");
  if (program && program->left_some)
    notes.push_back("not checked: the rest of the processes that the program left running");
  summary["notes"] = notes;
  if (program && WIFSIGNALED(program->status)) summary["signal"] = WTERMSIG(program->status);
  if (program && WIFEXITED(program->status)) summary["exit_status"] = WEXITSTATUS(program->status);
  if (!error.empty()) summary["error"] = error;
  write(asked_.json ? dump({{"findings", findings_}, {"summary", summary}}, 2) + '\n' : summary_text(summary));
}

}  // namespace tasuki::race
