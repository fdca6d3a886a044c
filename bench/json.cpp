#include "json.hpp"

#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>

#include "decimal.hpp"

namespace bench {

void print_json(std::ostream& out, std::span<const row> rows) {
  out << '[';
  const char* separator = "\n";
  for (const row& each : rows) {
    const auto print = [&](std::string_view impl, const figures& result) {
      out << std::exchange(separator, ",\n") << R"(  {"workload": ")" << each.work->name << R"(", "threads": )"
          << each.threads << R"(, "impl": ")" << impl << R"(", "per_second": )" << decimal(result.per_second, 1)
          << R"(, "p99_us": )" << decimal(result.p99_us, 3) << R"(, "cpu_us": )" << decimal(result.cpu_us, 3)
          << '}';
    };
    print("tasuki", each.with_tasuki);
    print("hand", each.by_hand);
    for (const auto& [other, result] : each.peers) print(other->name, result);
  }
  out << "\n]\n" << std::flush;
}

void save_json(const std::string& path, std::span<const row> rows) {
  std::ofstream file(path);
  if (file) print_json(file, rows);
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot write " + path);
}

}  // namespace bench
