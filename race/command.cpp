#include "command.hpp"

#include <CLI/CLI.hpp>
#include <stdexcept>

#include "command_line.hpp"

namespace tasuki::race {

std::optional<command> read_command(int count, char** words) {
  command parsed;
  CLI::App app(
      "Finds races between streams, and between the host and the device, in any CUDA program.\n\n"
      "  tasuki-race [OPTIONS] -- PROGRAM [ARGUMENT...]\n",
      "tasuki-race");
  app.footer(
      "It exits with 66 after a finding, with 67 if it checked nothing, and otherwise as the program did.");
  app.add_flag("--json", parsed.json, "Report as one JSON document at the end, not as text along the way");
  app.add_option("--output", parsed.output, "Write the report to this file, not to standard error")
      ->check(command_line::path());
  app.add_option("--suppressions", parsed.suppressions,
                 "Leave out findings that match a line KIND:PATTERN of this file")
      ->allow_extra_args(false)
      ->check(command_line::path());
  app.add_option("--sanitizer", parsed.sanitizer, "NVIDIA's libsanitizer-public.so, or its folder")
      ->check(command_line::path());

  char** const end = words + count;
  char** const divider = std::find(words, end, std::string_view("--"));
  try {
    app.parse(static_cast<int>(divider - words), words);
  } catch (const CLI::CallForHelp&) {
    std::cout << app.help();
    return std::nullopt;
  } catch (const CLI::ParseError& why) {
    if (divider != end) throw std::runtime_error(why.what() + std::string(" (see --help)"));
  }
  if (end - divider < 2) throw std::runtime_error("name the program after two dashes: tasuki-race -- ./server");
  parsed.program.assign(divider + 1, end);
  return parsed;
}

}  // namespace tasuki::race
