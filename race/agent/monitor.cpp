#include "agent/monitor.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <boost/container_hash/hash.hpp>
#include <csignal>
#include <cstdlib>

#include "agent/findings_file.hpp"
#include "agent/real.hpp"
#include "agent/stacks.hpp"

namespace tasuki::race {
namespace {

constexpr std::size_t max_findings = 10'000;

constinit monitor* only = nullptr;
constinit pid_t owner = 0;
constinit bool is_forked_off = false;
constinit thread_local bool in_turn = false;
constinit thread_local sigset_t mask_before_turn{};

std::size_t hash_of(const finding::side& side) {
  std::size_t hash = boost::hash_value(side.by->stack);
  boost::hash_combine(hash, side.by->name);
  return hash;
}

}  // namespace

bool monitor::start() {
  const char* const named =
      std::getenv(channel::folder_variable);  // NOLINT(concurrency-mt-unsafe): before main
  if (named == nullptr) return false;
  const std::string folder = named;
  const int file = open((folder + channel::counters_file).c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return false;
  void* const shared = mmap(nullptr, sizeof(channel::counters), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (shared == MAP_FAILED) return false;

  prepare_stacks();
  only = new monitor(folder + channel::findings_file, *static_cast<channel::counters*>(shared));
  ++counters().processes;
  owner = getpid();
  pthread_atfork([] { only->lock(); }, [] { only->unlock(); },
                 [] {
                   owner = getpid();
                   is_forked_off = only->uses_cuda;  // so the child cannot
                   if (is_forked_off) only->pages.open_all();
                   only->unlock();
                 });
  return true;
}

bool monitor::is_open() noexcept { return only != nullptr && !is_forked_off && !in_turn; }

channel::counters& monitor::counters() noexcept { return only->counters_; }

bool monitor::is_borrowed() noexcept { return getpid() != owner; }

void monitor::lock() {
  sigset_t all;
  sigfillset(&all);
  TASUKI_REAL(pthread_sigmask)(SIG_BLOCK, &all, &mask_before_turn);
  in_turn = true;
  guard_.lock();
}

void monitor::unlock() {
  const std::vector<finding> fresh = std::exchange(unwritten_, {});
  // It goes down again as they are judged, so it is right however the process ends.
  if (const std::size_t now = checker.suspects(); now != suspects_counted_)
    counters_.gaps[static_cast<std::size_t>(gap::undecided)] += now - std::exchange(suspects_counted_, now);
  guard_.unlock();
  for (const finding& each : fresh) {
    if (!append_finding(findings_path_, each)) ++counters_.unwritten;
  }
  in_turn = false;
  TASUKI_REAL(pthread_sigmask)(SIG_SETMASK, &mask_before_turn, nullptr);
}

monitor::turn::turn() : of_(*only) { of_.lock(); }

monitor::turn::~turn() { of_.unlock(); }  // NOLINT(bugprone-exception-escape): only if the heap fails

void monitor::found(finding made) {
  // A sum, since in a loop the same two places race in either order.
  const std::size_t hash =
      static_cast<std::size_t>(made.kind) + hash_of(made.first) + (made.second ? hash_of(*made.second) : 0);
  if (reported_.size() < max_findings && reported_.insert(hash).second) unwritten_.push_back(std::move(made));
}

void monitor::guard(byte_range bytes, bool device_writes) {
  if (!pages.guard(bytes, device_writes)) count(gap::shared_page);
}

std::shared_ptr<origin> origin_here(work_kind kind, std::string name) {
  return std::make_shared<origin>(
      origin{.kind = kind, .name = std::move(name), .thread = gettid(), .stack = stack_of_caller()});
}

}  // namespace tasuki::race
