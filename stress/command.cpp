#include "command.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <random>
#include <stdexcept>

#include "command_line.hpp"

namespace stress {
namespace {

bool checking_by_environment() {
  const char* value = std::getenv("TASUKI_CHECK");  // NOLINT(concurrency-mt-unsafe): no other thread runs yet
  const char* seed = std::getenv("TASUKI_SEED");    // NOLINT(concurrency-mt-unsafe): likewise
  return (value != nullptr && std::string_view(value) == "1") || (seed != nullptr && *seed != '\0');
}

std::vector<const scenario*> choose(const std::vector<std::string>& names, bool racy) {
  const auto can_run = [&](const scenario& which) { return !racy || which.has_racy_form; };
  std::vector<const scenario*> chosen;
  for (const std::string& name : names) {
    const auto* const found = std::ranges::find(scenarios, name, &scenario::name);
    if (found == scenarios.end() || !can_run(*found))
      throw std::invalid_argument("there is no scenario " + name +
                                  (racy ? " with a racy form; see --list --racy" : "; see --list"));
    chosen.push_back(found);
  }
  for (const scenario& each : scenarios) {
    if (names.empty() && can_run(each)) chosen.push_back(&each);
  }
  return chosen;
}

}  // namespace

command parse_command(int argc, char** argv) {
  using enum tasuki::backend_kind;
  const std::map<std::string, tasuki::backend_kind> backends{
      {"automatic", automatic}, {"cuda", cuda}, {"cpu", cpu}};
  command asked{.program = argv[0], .common = {.seed = std::random_device()()}};
  plan& common = asked.common;
  std::vector<std::string> names;
  double seconds = 20;
  std::string backend = "automatic";

  CLI::App app("Runs many threads against tasuki, and checks their data, hangs and leaks.", "tasuki-stress");
  app.footer(
      "A seed repeats the choices, but not the timing of the threads.\n"
      "Exit status: 0 if all passed, 1 if any failed, 2 if the run could not start.");
  app.add_flag("--list", asked.list, "Name the scenarios");
  app.add_option("--scenario", names, "Run only this one; may be repeated");
  app.add_option("--threads", asked.thread_counts, "Run each scenario with each of these counts (default 8)")
      ->delimiter(',')
      ->transform(command_line::whole_number(1, 256));
  app.option_defaults()->take_last();
  app.add_option("--seconds", seconds, "The time that all runs share (default 20)")
      ->check(CLI::Range(0.001, 1e7));
  app.add_option("--seed", common.seed, "For the scenarios' choices and the jitter (default: random)")
      ->transform(command_line::whole_number(0, UINT64_MAX));
  app.add_option("--backend", backend, "Default: automatic")->check(CLI::IsMember(backends));
  app.add_flag("--check", common.check,
               "Use checking mode with jitter, and fail on a finding; so does TASUKI_CHECK=1");
  app.add_flag("--racy", common.racy,
               "Bypass the protection on purpose, and pass only if checking mode catches that; --list --racy "
               "names the scenarios that can");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& ended) {
    std::exit(app.exit(ended) == 0 ? 0 : 2);  // NOLINT(concurrency-mt-unsafe): no other thread runs yet
  }

  if (std::isnan(seconds)) throw std::invalid_argument("--seconds takes a number");
  common.time = std::chrono::duration<double>(seconds);
  common.backend = backends.at(backend);
  common.check = common.check || common.racy || checking_by_environment();
  asked.chosen = choose(names, common.racy);
  return asked;
}

}  // namespace stress
