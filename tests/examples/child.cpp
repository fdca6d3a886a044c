#include "child.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <system_error>
#include <utility>

namespace example_tests {

child::child(std::vector<std::string> command) {
  command[0] = std::filesystem::read_symlink("/proc/self/exe").parent_path() / command[0];
  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t i = 0; i != command.size(); ++i) arguments[i] = command[i].data();

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
  id_ = fork();
  if (id_ < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (id_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // so that a test that times out leaves no server behind
    dup2(ends[1], STDOUT_FILENO);
    execv(arguments[0], arguments.data());
    _exit(127);
  }
  close(ends[1]);
  output_ = fdopen(ends[0], "r");
}

child::~child() {
  if (id_ != 0) {
    signal(SIGKILL);
    wait();
  }
  std::fclose(output_);
}

std::string child::read_line() {
  std::array<char, 256> line{};
  return std::fgets(line.data(), line.size(), output_) == nullptr ? "" : line.data();
}

void child::signal(int number) const {
  if (id_ != 0) kill(id_, number);
}

int child::wait() {
  int status = 0;
  waitpid(std::exchange(id_, 0), &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

}  // namespace example_tests
