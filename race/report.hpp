#pragma once

#include <fstream>
#include <set>

#include "channel.hpp"
#include "command.hpp"
#include "process.hpp"
#include "suppressions.hpp"
#include "symbols.hpp"

namespace tasuki::race {

/// What the user reads. It throws `std::runtime_error` if a file cannot be used.
class report {
 public:
  /// It empties the output, so that no older report is left to be taken for this one.
  explicit report(const command& asked);
  void read_suppressions();

  /// For a line of the findings file.
  void add(const std::string& line);
  /// With an error, something kept the tool from checking.
  void finish(const channel::counters& counted, const std::optional<ending>& program, const std::string& error);

  [[nodiscard]] bool is_writable() const { return file_.good(); }
  [[nodiscard]] bool has_findings() const noexcept { return !findings_.empty(); }

 private:
  void write(const std::string& text);

  const command& asked_;
  suppressions unwanted_;
  std::ofstream file_;
  symbolizer symbols_;
  std::set<std::set<std::string>> seen_;
  json findings_ = json::array();
};

}  // namespace tasuki::race
