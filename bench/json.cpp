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

json object_for(const beside_row& measured, std::string_view impl, const beside_figures& result) {
  const auto& [alone, beside, load_per_second] = result;
  return {{"workload", measured.workload_name},
          {"threads", 1},
          {"impl", impl},
          {"per_second", beside.per_second},
          {"p99_us", beside.p99_us},
          {"cpu_us", beside.cpu_us},
          {"load", measured.what->load_name},
          {"request_bytes", measured.request.bytes()},
          {"urgent", measured.request.is_urgent()},
          {"requests", beside.requests},
          {"p50_us", beside.p50_us},
          {"longest_us", beside.longest_us},
          {"alone_p50_us", alone.p50_us},
          {"alone_p99_us", alone.p99_us},
          {"alone_longest_us", alone.longest_us},
          {"load_per_second", load_per_second},
          {"load_unit", measured.what->unit}};
}

void add_field(json& object, const char* name, std::optional<double> value) {
  if (value) object[name] = *value;
}

void add_goal(json& object, const comparison& pair) {
  if (pair.goal == nullptr) return;
  add_field(object, "floor", pair.goal->floor);
  add_field(object, "max_p99_ratio", pair.goal->max_p99);
  add_field(object, "aim", pair.goal->aim);
  add_field(object, "aim_cpu_us", pair.goal->aim_cpu_us);
  object["floor_met"] = !pair.misses_floor();
}

void add_goal(json& object, const beside_row& measured) {
  const beside_floor& floor = measured.what->floor;
  add_field(object, "max_p99_us", floor.p99_us);
  add_field(object, "max_added_p99_us", floor.added_p99_us);
  add_field(object, "max_longest_us", floor.longest_us);
  add_field(object, "min_load_ratio", floor.load_ratio);
  object["floor_met"] = !measured.misses_floor();
}

}  // namespace

void print_json(std::ostream& out, const report& measured) {
  json all = json::array();
  for (const row& each : measured.rows) {
    all.push_back(object_for(each, "tasuki", each.with_tasuki));
    for (const comparison& pair : each.comparisons()) {
      all.push_back(object_for(each, pair.rival, pair.theirs));
      add_goal(all.back(), pair);
    }
  }
  for (const beside_row& each : measured.beside_rows) {
    all.push_back(object_for(each, "tasuki", each.with_tasuki));
    all.push_back(object_for(each, "naive", each.naive));
    add_goal(all.back(), each);
  }
  out << all.dump(2) << '\n' << std::flush;
}

void save_json(const std::string& path, const report& measured) {
  std::ofstream file(path);
  if (file) print_json(file, measured);
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot write " + path);
}

}  // namespace bench
