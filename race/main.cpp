// tasuki-race runs a program with its agent preloaded, and reports what that finds.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "channel.hpp"
#include "command.hpp"
#include "needs.hpp"
#include "process.hpp"
#include "report.hpp"

namespace tasuki::race {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

std::string make_folder() {
  std::error_code missing;
  const fs::path temporary = fs::temp_directory_path(missing);
  if (missing) throw std::system_error(missing, "TMPDIR names no folder");
  std::string folder = fs::absolute(temporary) / "tasuki-race.XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) fail("cannot make " + detail::quote(folder));
  return folder;
}

const channel::counters& make_counters(const std::string& path) {
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (file >= 0) errno = posix_fallocate(file, 0, sizeof(channel::counters));
  if (file < 0 || errno != 0) fail("cannot write " + detail::quote(path));
  void* const shared = mmap(nullptr, sizeof(channel::counters), PROT_READ, MAP_SHARED, file, 0);
  if (shared == MAP_FAILED) fail("cannot map " + detail::quote(path));
  close(file);
  return *static_cast<const channel::counters*>(shared);
}

/// Empty if the program was checked.
std::string why_unchecked(const channel::counters& counted) {
  if (counted.unwritten.load() != 0)
    return "there are findings that the program's processes could not write to TMPDIR";
  if (counted.kernels.load() != 0 || counted.copies.load() != 0) return {};
  if (counted.processes.load() == 0)
    return "nothing was checked: the program did not load the agent, as a static or setuid one does not";
  if (counted.refused.load() != 0)
    return "nothing was checked: the Sanitizer API has another subscriber, such as compute-sanitizer or a "
           "profiler";
  if (counted.gaps[static_cast<std::size_t>(gap::no_footprint)].load() != 0)
    return "nothing was checked: the Sanitizer library could not patch the kernels; it may be too old for the "
           "driver or the card";
  return "nothing was checked: the program ran no kernel and no copy, or a profiler was subscribed to them";
}

/// The variable's value with more after a colon.
std::string extended(const char* variable, const std::string& more) {
  const char* const value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): there is one thread
  return value != nullptr ? value + (':' + more) : more;
}

/// Gives a wait status.
int run_checked(const command& asked, report& out) {
  out.read_suppressions();
  require_gpu();
  const fs::path sanitizer = find_sanitizer(asked.sanitizer);
  const std::string preload = find_agent().string() + ':' + sanitizer.string();

  const std::string folder = make_folder();
  const detail::scope_exit remove([&] {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  });
  const channel::counters& counted = make_counters(folder + channel::counters_file);
  std::ofstream(folder + channel::findings_file).close();
  std::streamoff taken = 0;
  const auto take_findings = [&] {
    std::ifstream findings(folder + channel::findings_file);
    findings.seekg(taken);
    for (std::string line; std::getline(findings, line) && !findings.eof(); taken = findings.tellg())
      out.add(line);
  };

  const ending program = run_program(asked.program,
                                     {{"LD_PRELOAD", extended("LD_PRELOAD", preload)},
                                      {"ASAN_OPTIONS", extended("ASAN_OPTIONS", "verify_asan_link_order=0")},
                                      {channel::folder_variable, folder}},
                                     take_findings);
  take_findings();
  const std::string error = why_unchecked(counted);
  out.finish(counted, program, error);
  if (out.has_findings() || counted.unwritten.load() != 0) return W_EXITCODE(exit_found, 0);
  return error.empty() ? program.status : W_EXITCODE(exit_unchecked, 0);
}

void complain(const std::exception& why) {
  std::cerr << "tasuki-race: " << detail::escape_message(why.what()) << '\n';
}

int check(const command& asked) {
  report out(asked);
  try {
    return run_checked(asked, out);
  } catch (const std::exception& why) {
    if (!asked.json || !asked.output.empty()) complain(why);
    if (asked.json && out.is_writable()) out.finish({}, std::nullopt, why.what());
    return W_EXITCODE(out.has_findings() ? exit_found : exit_unchecked, 0);
  }
}

}  // namespace
}  // namespace tasuki::race

int main(int count, char** words) {
  using namespace tasuki::race;
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));  // if it were ignored, children would leave no status
  try {
    const std::optional<command> asked = read_command(count, words);
    if (asked) end_like(check(*asked));
    return 0;
  } catch (const std::exception& why) {
    complain(why);
    return exit_unchecked;
  }
}
