#include "agent/session.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <boost/container_hash/hash.hpp>
#include <cstdlib>

#include "agent/findings_file.hpp"
#include "agent/stacks.hpp"

namespace tasuki::race {
namespace {

constexpr std::size_t max_findings = 10'000;

constinit session* only = nullptr;
constinit bool is_forked_off = false;
constinit thread_local bool in_turn = false;

std::size_t hash_of(const finding::side& side) {
  std::size_t hash = boost::hash_value(side.by->stack);
  boost::hash_combine(hash, side.by->name);
  return hash;
}

}  // namespace

bool session::start() {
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
  only = new session(folder + channel::findings_file, *static_cast<channel::counters*>(shared));
  ++counters().processes;
  static thread_local bool is_locked = false;
  pthread_atfork(
      [] {
        if ((is_locked = is_open())) only->guard_.lock();
      },
      [] {
        if (is_locked) only->guard_.unlock();
      },
      [] {
        if (!is_locked) return;
        is_forked_off = only->uses_cuda;  // so the child cannot
        if (is_forked_off) only->pages.open_all();
        only->guard_.unlock();
      });
  return true;
}

bool session::is_open() noexcept { return only != nullptr && !is_forked_off && !in_turn; }

channel::counters& session::counters() noexcept { return only->counters_; }

session::turn::turn() : of_(*only) {
  in_turn = true;
  of_.guard_.lock();
}

session::turn::~turn() {  // NOLINT(bugprone-exception-escape): only if the heap fails
  const std::vector<finding> fresh = std::exchange(of_.unwritten_, {});
  of_.guard_.unlock();
  for (const finding& each : fresh) {
    if (!append_finding(of_.findings_path_, each)) ++counters().unwritten;
  }
  in_turn = false;
}

void session::found(finding made) {
  // A sum, since in a loop the same two places race in either order.
  const std::size_t hash =
      static_cast<std::size_t>(made.kind) + hash_of(made.first) + (made.second ? hash_of(*made.second) : 0);
  if (reported_.size() < max_findings && reported_.insert(hash).second) unwritten_.push_back(std::move(made));
}

void session::guard(byte_range bytes, bool device_writes) {
  if (!pages.guard(bytes, device_writes)) count(gap::shared_page);
}

std::shared_ptr<origin> origin_here(work_kind kind, std::string name) {
  return std::make_shared<origin>(
      origin{.kind = kind, .name = std::move(name), .thread = gettid(), .stack = stack_of_caller()});
}

}  // namespace tasuki::race
