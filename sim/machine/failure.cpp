#include "machine/failure.hpp"

#include <unistd.h>

#include <array>
#include <boost/stacktrace.hpp>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "machine/heap.hpp"
#include "machine/journal.hpp"
#include "machine/scheduler.hpp"

namespace sim {
namespace {

constexpr unsigned seconds_for_a_schedule = 60;

schedule_label watched{};
bool is_reporting = false;

[[noreturn]] void end_report() noexcept {
  std::printf("repeat with: %s --seed %" PRIu64 " --schedules 1 --scenario %s\n", watched.program, watched.seed,
              watched.scenario);
  std::fflush(stdout);
  std::_Exit(1);
}

// Little of the report is safe in a handler. But the program is about to end, and it has one thread.
void on_signal(int number) {
  if (number == SIGALRM) fail("a hang: a thread is in a loop that takes no steps");
  fail("a crash: ", strsignal(number));  // NOLINT(concurrency-mt-unsafe)
}

void catch_signals() {
  static std::array<std::byte, std::size_t{256} << 10> spare_stack;  // a fiber's own may have overflowed
  const stack_t stack{.ss_sp = spare_stack.data(), .ss_flags = 0, .ss_size = spare_stack.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_ONSTACK | SA_NODEFER;
  for (const int each : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGALRM})
    sigaction(each, &action, nullptr);
}

/// Only functions with external linkage have names at run time.
void print_own_stack() {
  std::printf("  thread %zu (%s)", self(), name_of(self()));
  const char* separator = " in ";
  for (const boost::stacktrace::frame& each : boost::stacktrace::stacktrace()) {
    std::string name = each.name();
    if (!name.starts_with("tasuki::")) continue;
    name.erase(std::min(name.find_first_of("(<"), name.size()));
    name.erase(0, std::strlen(name.starts_with("tasuki::detail::") ? "tasuki::detail::" : "tasuki::"));
    std::printf("%s%s", std::exchange(separator, " < "), name.c_str());
  }
  std::printf("\n");
}

}  // namespace

void watch_for_failure(const schedule_label& label) {
  if (watched.program == nullptr) catch_signals();
  watched = label;
  alarm(seconds_for_a_schedule);
}

void begin_failure() noexcept {
  if (std::exchange(is_reporting, true)) end_report();  // the report itself has crashed
  use_heap(false);
  stop_stepping();
}

void report_failure(const std::string& reason) noexcept {
  std::printf("FAILED in scenario %s: %s\n", watched.scenario, reason.c_str());
  if (print_scenario) print_scenario();
  std::printf("the last steps:\n");
  print_journal(watched.steps_to_show);
  std::printf("the threads, from the one that ran last:\n");
  visit_threads(print_own_stack);
  end_report();
}

}  // namespace sim
