#include "process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <system_error>

#include "base/scope_exit.hpp"
#include "base/text.hpp"

namespace tasuki::race {
namespace {

std::vector<char*> pointers_to(const std::vector<std::string>& all) {
  std::vector<char*> pointers;
  pointers.reserve(all.size() + 1);
  for (const std::string& each : all) pointers.push_back(const_cast<char*>(each.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::vector<std::pair<std::string, std::string>>& variables) {
  std::vector<std::string> all;
  for (char** each = environ; *each != nullptr; ++each) all.emplace_back(*each);
  for (const auto& [name, value] : variables) {
    const std::string prefix = name + '=';
    std::erase_if(all, [&](const std::string& each) { return each.starts_with(prefix); });
    all.push_back(prefix + value);
  }
  return all;
}

}  // namespace

ending run_program(const std::vector<std::string>& words,
                   const std::vector<std::pair<std::string, std::string>>& variables,
                   const std::function<void()>& meanwhile) {
  sigset_t awaited;
  sigset_t earlier;
  sigemptyset(&awaited);
  for (const int each : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE})
    sigaddset(&awaited, each);
  pthread_sigmask(SIG_BLOCK, &awaited, &earlier);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  const detail::scope_exit destroy([&] { posix_spawnattr_destroy(&attributes); });
  posix_spawnattr_setsigmask(&attributes, &earlier);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  pid_t child = 0;
  if (const int error =
          posix_spawnp(&child, words.front().c_str(), nullptr, &attributes, pointers_to(words).data(),
                       pointers_to(environment_with(variables)).data())) {
    throw std::system_error(error, std::generic_category(), "cannot run " + detail::quote(words.front()));
  }

  std::optional<int> programs;
  for (int looks_since = 0;;) {
    int status = 0;
    const pid_t ended = waitpid(-1, &status, WNOHANG);
    if (ended < 0) return {programs.value_or(0)};
    if (ended == child) programs = status;
    if (ended != 0) continue;
    if (programs && ++looks_since == 10)
      std::cerr
          << "tasuki-race: waiting for processes that the program has left running; Ctrl-C ends the wait\n";

    siginfo_t sent{};
    constexpr timespec pause{0, 100'000'000};
    const int signal = sigtimedwait(&awaited, &sent, &pause);
    meanwhile();
    if (signal <= 0 || signal == SIGPIPE || signal == SIGCHLD) continue;
    if (programs) return {*programs, true};
    // The terminal's own signals have reached the program already.
    if (sent.si_code <= 0 && sent.si_pid != child) kill(child, signal);
  }
}

std::optional<std::string> output_of(const std::vector<std::string>& words) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, words.front().c_str(), &actions, nullptr, pointers_to(words).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string all;
  std::array<char, 4096> part{};
  for (ssize_t got = 0; (got = read(ends[0], part.data(), part.size())) > 0;)
    all.append(part.data(), static_cast<std::size_t>(got));
  close(ends[0]);
  if (error != 0) return std::nullopt;
  waitpid(child, nullptr, 0);
  return all;
}

void end_like(int status) {
  if (!WIFSIGNALED(status)) std::_Exit(WEXITSTATUS(status));
  constexpr rlimit no_core{0, 0};  // or ours would replace the program's
  setrlimit(RLIMIT_CORE, &no_core);
  static_cast<void>(std::signal(WTERMSIG(status), SIG_DFL));
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, WTERMSIG(status));
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  static_cast<void>(raise(WTERMSIG(status)));
  std::_Exit(128 + WTERMSIG(status));
}

}  // namespace tasuki::race
