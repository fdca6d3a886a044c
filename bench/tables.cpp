#include "tables.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iomanip>
#include <optional>
#include <ostream>
#include <string>
#include <thread>

#include "decimal.hpp"

namespace bench {
namespace {

// A negative width aligns its column to the left. The last column is as long as its text.
constexpr std::array row_widths{-13, 7, 9, 9, 5, 6, 10, 9, 10, 8, 0};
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

std::string verdict(const target& goal, double rate_ratio, double p99_ratio) {
  const bool fast_enough = rate_ratio >= goal.min_rate;
  if (!goal.max_p99) return verdict(fast_enough);
  return verdict(fast_enough && p99_ratio <= *goal.max_p99) + " (p99 ratio " + decimal(p99_ratio, 2) +
         ", at most " + decimal(*goal.max_p99, 2) + ')';
}

/// tasuki's figures beside another implementation's.
void print_pair(std::ostream& out, std::string_view label, const row& measured, const figures& other,
                const target* goal) {
  const figures& ours = measured.with_tasuki;
  const double ratio = ours.per_second / other.per_second;
  print_line(
      out, row_widths,
      {label, std::to_string(measured.threads), decimal(ours.per_second, 0), decimal(other.per_second, 0),
       decimal(ratio, 3), goal != nullptr ? decimal(goal->min_rate, 2) : "-", decimal(ours.p99_us, 1),
       decimal(other.p99_us, 1), decimal(ours.cpu_us, 1), decimal(other.cpu_us, 1),
       goal != nullptr ? verdict(*goal, ratio, ours.p99_us / other.p99_us) : "-"});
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
             {"workload", "threads", "tasuki/s", "hand/s", "ratio", "target", "tasuki p99", "hand p99",
              "tasuki CPU", "hand CPU", "verdict"});
}

void print_row(std::ostream& out, const row& measured) {
  const auto goal_among = [&](const std::vector<target>& targets) {
    const auto goal = std::ranges::find(targets, measured.threads, &target::threads);
    return goal != targets.end() ? &*goal : nullptr;
  };
  print_pair(out, measured.work->name, measured, measured.by_hand, goal_among(measured.work->targets));
  for (const auto& [other, result] : measured.peers) {
    print_pair(out, "  vs " + std::string(other->name), measured, result, goal_among(other->targets));
  }
}

void print_finding_heading(std::ostream& out) {
  out << '\n';
  print_line(out, finding_widths, {"check", "measured", "target", "verdict", "details"});
}

void print_finding(std::ostream& out, std::string_view name, const finding& found) {
  print_line(out, finding_widths, {name, found.measured, found.target, verdict(found.met), found.details});
}

}  // namespace bench
