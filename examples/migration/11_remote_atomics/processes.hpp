#pragma once

// Starts the processes of one run on this machine. CUDA does not survive a fork, so call it before any CUDA
// call.

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <new>
#include <vector>

#include "../common.hpp"

namespace example {

/// Carries a value from process 0 to the others. Make it before they are forked.
template <class T>
class mailbox {
 public:
  static mailbox& make() {
    return *new (mmap(nullptr, sizeof(mailbox), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
        mailbox;
  }

  T share(int rank, const std::function<T()>& make_value) {
    if (rank == 0) {
      value_ = make_value();
      full_ = true;
    }
    while (!full_) usleep(1000);
    return value_;
  }

 private:
  T value_{};
  std::atomic<bool> full_{false};
};

/// Exits with `work(rank)` in each of `count` children, and gives the worst status. They talk over loopback
/// alone, and die with their parent or after a minute.
inline int in_processes(int count, const std::function<int(int)>& work) {
  setenv("NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", "lo", 1);
  setenv("NVSHMEM_REMOTE_TRANSPORT", "none", 1);
  setenv("NVSHMEM_DISABLE_NCCL", "1", 1);
  std::fflush(nullptr);
  std::vector<pid_t> children;
  for (int rank = 0; rank != count; ++rank) {
    if (children.emplace_back(fork()) != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(60);
    std::exit(work(rank));
  }
  std::vector<int> statuses;
  for (const pid_t child : children) {
    int ending = 0;
    const bool exited = child > 0 && waitpid(child, &ending, 0) == child && WIFEXITED(ending);
    statuses.push_back(exited ? WEXITSTATUS(ending) : int{broken});
  }
  const auto [best, worst] = std::ranges::minmax(statuses);
  return worst == skipped && best != skipped ? int{broken} : worst;
}

/// The program's argument, or 2.
inline int process_count(int argc, char** argv) {
  if (argc == 1) return 2;
  char* end = nullptr;
  const long count = std::strtol(argv[1], &end, 10);
  if (argc == 2 && *end == '\0' && count >= 1 && count <= 16) return static_cast<int>(count);
  std::fprintf(stderr, "Usage: %s [PROCESSES], from 1 to 16\n", argv[0]);
  std::exit(broken);
}

}  // namespace example
