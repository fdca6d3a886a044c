#pragma once

#include <sys/types.h>

#include <cstdio>
#include <string>
#include <vector>

namespace example_tests {

/// A program from beside this test program, running in the background. It is killed with this object, or with
/// the thread that made it.
class child {
 public:
  explicit child(std::vector<std::string> command);
  ~child();

  child(const child&) = delete;
  child& operator=(const child&) = delete;

  /// Waits for a line of its output. Empty if it ends first.
  std::string read_line();
  void signal(int number) const;
  /// Waits for its exit status, which is -1 if a signal ended it.
  int wait();

 private:
  pid_t id_ = 0;
  std::FILE* output_ = nullptr;
};

}  // namespace example_tests
