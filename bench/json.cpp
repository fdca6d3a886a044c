#include "json.hpp"

#include <cerrno>
#include <fstream>
#include <optional>
#include <system_error>
#include <utility>

#include "decimal.hpp"

namespace bench {
namespace {

void print_goal(std::ostream& out, const comparison& pair) {
  if (pair.goal == nullptr) return;
  const auto field = [&](std::string_view name, std::optional<double> value) {
    if (value) out << R"(, ")" << name << R"(": )" << decimal(*value, 2);
  };
  field("floor", pair.goal->floor);
  field("max_p99_ratio", pair.goal->max_p99);
  field("aim", pair.goal->aim);
  field("aim_cpu_us", pair.goal->aim_cpu_us);
  out << R"(, "floor_met": )" << (pair.misses_floor() ? "false" : "true");
}

}  // namespace

void print_json(std::ostream& out, std::span<const row> rows) {
  out << '[';
  const char* separator = "\n";
  for (const row& each : rows) {
    const auto print = [&](std::string_view impl, const figures& result) {
      out << std::exchange(separator, ",\n") << R"(  {"workload": ")" << each.work->name << R"(", "threads": )"
          << each.threads << R"(, "impl": ")" << impl << R"(", "per_second": )" << decimal(result.per_second, 1)
          << R"(, "p99_us": )" << decimal(result.p99_us, 3) << R"(, "cpu_us": )" << decimal(result.cpu_us, 3);
    };
    print("tasuki", each.with_tasuki);
    out << '}';
    for (const comparison& pair : each.comparisons()) {
      print(pair.rival, pair.theirs);
      print_goal(out, pair);
      out << '}';
    }
  }
  out << "\n]\n" << std::flush;
}

void save_json(const std::string& path, std::span<const row> rows) {
  std::ofstream file(path);
  if (file) print_json(file, rows);
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot write " + path);
}

}  // namespace bench
