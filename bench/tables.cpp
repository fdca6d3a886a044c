#include "tables.hpp"

#include <array>
#include <cstdlib>
#include <iomanip>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "decimal.hpp"

namespace bench {
namespace {

// A negative width aligns its column to the left. The last column is as long as its text.
constexpr std::array row_widths{-13, 7, 9, 9, 6, 5, 5, 10, 9, 10, 8, 0};
constexpr std::array beside_widths{-14, -9, -15, -6, 9, 7, 7, 10, 9, 9, 8, 14, 0};
constexpr std::array finding_widths{-13, -16, -8, -7, 0};

template <std::size_t Columns>
void print_line(std::ostream& out, const std::array<int, Columns>& widths,
                const std::array<std::string_view, Columns>& cells) {
  for (std::size_t i = 0; i != Columns; ++i) {
    out << (i == 0 ? "" : "  ") << (widths[i] < 0 ? std::left : std::right) << std::setw(std::abs(widths[i]))
        << cells[i];
  }
  out << '\n' << std::flush;
}

std::string verdict(std::optional<bool> met) {
  if (!met) return "-";
  return *met ? "met" : "MISSED";
}

std::string verdict(const comparison& pair) {
  if (pair.goal == nullptr) return "-";
  std::string text = verdict(!pair.misses_floor());
  if (const auto most = pair.goal->max_p99)
    text += " (p99 ratio " + decimal(pair.p99_ratio(), 2) + ", at most " + decimal(*most, 2) + ')';
  if (const auto aim = pair.goal->aim_cpu_us) text += " (the aim for CPU is " + decimal(*aim, 1) + ')';
  return text;
}

std::string verdict(const beside_row& measured) {
  std::string text = verdict(!measured.misses_floor()) + " (load ratio " + decimal(measured.load_ratio(), 2);
  const beside_floor& floor = measured.what->floor;
  if (floor.load_ratio) text += ", at least " + decimal(*floor.load_ratio, 2);
  if (floor.p99_us) text += "; p99 at most " + decimal(*floor.p99_us, 0);
  if (floor.added_p99_us) text += "; p99 within " + decimal(*floor.added_p99_us, 0) + " of alone";
  if (floor.longest_us) text += "; max at most " + decimal(*floor.longest_us, 0);
  return text + ')';
}

void print_pair(std::ostream& out, std::string_view label, unsigned threads, const comparison& pair) {
  const auto& [rival, ours, theirs, goal] = pair;
  print_line(out, row_widths,
             {label, std::to_string(threads), decimal(ours.per_second, 0), decimal(theirs.per_second, 0),
              decimal(pair.rate_ratio(), 3), goal != nullptr ? decimal(goal->floor, 2) : "-",
              goal != nullptr && goal->aim ? decimal(*goal->aim, 2) : "-", decimal(ours.p99_us, 1),
              decimal(theirs.p99_us, 1), decimal(ours.cpu_us, 1), decimal(theirs.cpu_us, 1), verdict(pair)});
}

}  // namespace

void print_title(std::ostream& out, std::string_view gpu, const schedule& plan) {
  out << gpu << ", " << std::thread::hardware_concurrency() << " cores; medians of " << plan.rounds
      << " rounds of " << plan.round_time.count() << " ms";
  if (plan.close_rounds != plan.rounds)
    out << " (" << plan.close_rounds << " for private, weights and mixed on one thread)";
  out << "; p99 and CPU per job in us\n" << std::flush;
}

void print_row_heading(std::ostream& out) {
  out << '\n';
  print_line(out, row_widths,
             {"workload", "threads", "tasuki/s", "hand/s", "ratio", "floor", "aim", "tasuki p99", "hand p99",
              "tasuki CPU", "hand CPU", "verdict"});
}

void print_row(std::ostream& out, const row& measured) {
  const std::vector<comparison> all = measured.comparisons();
  print_pair(out, measured.work->name, measured.threads, all.front());
  for (const comparison& each : std::span(all).subspan(1))
    print_pair(out, "  vs " + std::string(each.rival), measured.threads, each);
}

void print_beside_heading(std::ostream& out) {
  out << '\n';
  print_line(out, beside_widths,
             {"workload", "load", "request", "with", "alone p50", "p99", "max", "beside p50", "p99", "max",
              "requests", "load's rate", "verdict"});
}

void print_beside_row(std::ostream& out, const beside_row& measured) {
  const auto print_side = [&](std::string_view impl, const beside_figures& side, const std::string& outcome) {
    const auto& [alone, beside, load_per_second] = side;
    print_line(out, beside_widths,
               {measured.workload_name, measured.what->load_name, describe(measured.request), impl,
                decimal(alone.p50_us, 1), decimal(alone.p99_us, 1), decimal(alone.longest_us, 1),
                decimal(beside.p50_us, 1), decimal(beside.p99_us, 1), decimal(beside.longest_us, 1),
                std::to_string(beside.requests),
                decimal(load_per_second, 1) + ' ' + std::string(measured.what->unit) + "/s", outcome});
  };
  print_side("tasuki", measured.with_tasuki, verdict(measured));
  print_side("naive", measured.naive, "-");
}

std::string describe(request_kind request) {
  return std::to_string(request.bytes() / 1024) + (request.is_urgent() ? " KiB urgent" : " KiB normal");
}

void print_finding_heading(std::ostream& out) {
  out << '\n';
  print_line(out, finding_widths, {"check", "measured", "floor", "verdict", "details"});
}

void print_finding(std::ostream& out, std::string_view name, const finding& found) {
  print_line(out, finding_widths, {name, found.measured, found.target, verdict(found.met), found.details});
}

}  // namespace bench
