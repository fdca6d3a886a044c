#include "json.hpp"

#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>
#include <system_error>

namespace bench {
namespace {

using json = nlohmann::ordered_json;

json object_for(const row& measured, std::string_view impl, const figures& result) {
  return {{"workload", measured.work->name}, {"threads", measured.threads}, {"impl", impl},
          {"per_second", result.per_second}, {"p99_us", result.p99_us},     {"cpu_us", result.cpu_us}};
}

void add_goal(json& object, const comparison& pair) {
  if (pair.goal == nullptr) return;
  const auto field = [&](const char* name, std::optional<double> value) {
    if (value) object[name] = *value;
  };
  field("floor", pair.goal->floor);
  field("max_p99_ratio", pair.goal->max_p99);
  field("aim", pair.goal->aim);
  field("aim_cpu_us", pair.goal->aim_cpu_us);
  object["floor_met"] = !pair.misses_floor();
}

}  // namespace

void print_json(std::ostream& out, std::span<const row> rows) {
  json all = json::array();
  for (const row& each : rows) {
    all.push_back(object_for(each, "tasuki", each.with_tasuki));
    for (const comparison& pair : each.comparisons()) {
      all.push_back(object_for(each, pair.rival, pair.theirs));
      add_goal(all.back(), pair);
    }
  }
  out << all.dump(2) << '\n' << std::flush;
}

void save_json(const std::string& path, std::span<const row> rows) {
  std::ofstream file(path);
  if (file) print_json(file, rows);
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot write " + path);
}

}  // namespace bench
