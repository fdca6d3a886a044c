#include "command.hpp"

#include <CLI/CLI.hpp>
#include <cstdlib>

#include "command_line.hpp"
#include "machine/journal.hpp"

namespace sim {

command parse_command(int argc, char** argv, const std::vector<std::string>& scenario_names) {
  command asked;
  CLI::App app("Runs tasuki one thread at a time, in schedules that a seed repeats.", "tasuki-sim");
  app.footer("Exit status: 0 if all passed, 1 if a schedule failed, 2 if the run could not start.");
  app.option_defaults()->take_last();
  app.add_option("--seed", asked.seed, "Of the first schedule, from which the others' follow (default 1)")
      ->transform(command_line::whole_number(0, UINT64_MAX));
  app.add_option("--schedules", asked.schedules, "How many to run (default 10000)")
      ->transform(command_line::whole_number(1, UINT64_MAX));
  app.add_option("--scenario", asked.scenario, "Run only this one")->check(CLI::IsMember(scenario_names));
  app.add_option("--steps", asked.steps, "How many of its last steps a failure shows (default 40)")
      ->transform(command_line::whole_number(0, journal_capacity));
  app.add_flag("--each", asked.each, "Print each schedule's seed, scenario and digest");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& ended) {
    std::exit(app.exit(ended) == 0 ? 0 : 2);  // NOLINT(concurrency-mt-unsafe): there is one thread
  }
  return asked;
}

}  // namespace sim
