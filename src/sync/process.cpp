#include "sync/process.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/thread/thread_only.hpp>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <utility>
#include <vector>

#include "base/failure.hpp"
#include "sync/container.hpp"
#include "sync/event_count.hpp"
#include "sync/locks.hpp"

namespace tasuki::detail {
namespace process {
namespace {

atomic<void (*)()> exit_hook{nullptr};
atomic<int> activities{0};
thread_local int own_activities = 0;  // `exit` may be called from a body or a callback
event_count activity_ended;
thread_local bool called_exit = false;
thread_local bool was_refused = false;
atomic<std::terminate_handler> earlier_terminate{nullptr};

/// A thread that does not catch the `shut_down` of an exit must not turn that exit into an abort, so it waits
/// to be ended with the process. If the process is still there long after, something is waiting for this
/// thread.
[[noreturn]] void on_terminate() {
  if (was_refused && !called_exit)
    event_count().wait_until(clock::now() + std::chrono::seconds(30), [] { return false; });
  if (const std::terminate_handler earlier = earlier_terminate.load()) earlier();
  std::abort();
}

void on_exit() {
  static atomic<bool> handled{false};
  if (forked() || handled.exchange(true)) return;
  called_exit = true;
  earlier_terminate = std::set_terminate(on_terminate);
  is_exiting = true;
  exit_hook.load()();
  activity_ended.wait_until(clock::now() + std::chrono::seconds(1),
                            [] { return activities.load() == own_activities; });
}

/// The main thread's thread-locals are destroyed only by `exit`, and before any static object.
struct main_thread_sentinel {
  main_thread_sentinel() = default;
  main_thread_sentinel(const main_thread_sentinel&) = delete;
  main_thread_sentinel& operator=(const main_thread_sentinel&) = delete;
  ~main_thread_sentinel() { on_exit(); }
};

/// Threads that have used the library run its code as they exit, and oneTBB's workers outlive every runtime, so
/// `dlclose` must never unmap the module that holds it. This runs at loading because a first use may be too
/// late: it can come from a destructor that `dlclose` is already running.
[[gnu::constructor]] void keep_module_loaded() {
  Dl_info symbol;
  void* found = nullptr;
  if (dladdr1(&activities, &symbol, &found, RTLD_DL_LINKMAP) == 0) return;
  const char* const name = static_cast<const link_map*>(found)->l_name;
  // The program itself has no name, and is never unloaded.
  if (*name != '\0') dlopen(name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

}  // namespace

atomic<bool> is_forked{false};
atomic<bool> is_exiting{false};

void watch(void (*wake_waiters)()) {
  if (exit_hook.exchange(wake_waiters) == nullptr) pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  static_cast<void>(std::atexit(on_exit));
  if (gettid() == getpid()) {
    thread_local const main_thread_sentinel sentinel;
  }
}

void refuse_for_exit() {
  was_refused = true;
  throw failure(errc::shut_down, "the process is exiting");
}

activity::activity() noexcept {
  ++own_activities;
  ++activities;
  allowed_ = !exiting();  // NOLINT(cppcoreguidelines-prefer-member-initializer): must follow the count
}

activity::~activity() {
  --own_activities;
  --activities;
  activity_ended.notify_all();
}

void abandon(const void* object) noexcept {  // NOLINT(bugprone-exception-escape): only if the heap fails
  struct list {
    mutex guard;
    std::vector<const void*> all;
  };
  auto& abandoned = immortal<list>();
  const lock_guard lock(abandoned.guard);
  abandoned.all.push_back(object);
}

bool is_mapped(const void* address) noexcept {
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(address) / page * page;
  unsigned char resident = 0;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return start != 0 && mincore(reinterpret_cast<void*>(start), 1, &resident) == 0;
}

unsigned cores() noexcept {
  // Affinity is each thread's own, and servers pin some of theirs.
  cpu_set_t allowed;
  cpu_set_t main_threads;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
                     sched_getaffinity(getpid(), sizeof main_threads, &main_threads) == 0;
  if (known) CPU_OR(&allowed, &allowed, &main_threads);
  const unsigned present =
      known ? static_cast<unsigned>(CPU_COUNT(&allowed)) : std::max(1U, boost::thread::hardware_concurrency());
  return std::min(present, container_limits::own().cores);
}

std::size_t memory_limit() noexcept { return container_limits::own().memory_bytes; }

int thread_id() noexcept { return gettid(); }

std::string thread_name() {
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return name.data();
}

void sharpen_timers() noexcept { prctl(PR_SET_TIMERSLACK, 1000UL); }  // nanoseconds

void at_thread_exit(void (*run)()) noexcept {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* function) { reinterpret_cast<void (*)()>(function)(); });
    return made;
  }();
  pthread_setspecific(key, reinterpret_cast<void*>(run));
}

}  // namespace process

struct service_thread::handle {
  /// Null if the thread has detached itself, which it does when `exit` ends it.
  static std::unique_ptr<handle> claim(std::unique_ptr<handle> own) noexcept {
    // Destroying it would detach the thread a second time.
    if (own && own->claimed->exchange(true)) process::abandon(own.release());
    return own;
  }

  std::shared_ptr<atomic<bool>> claimed = std::make_shared<atomic<bool>>(false);
  boost::thread native;
};

service_thread::service_thread() noexcept = default;
service_thread::service_thread(service_thread&& other) noexcept = default;
service_thread::~service_thread() { join(); }

service_thread& service_thread::operator=(service_thread&& other) noexcept {
  join();
  thread_ = std::move(other.thread_);
  return *this;
}

service_thread::service_thread(const std::string& name, std::function<void()> run) {
  // A new thread inherits the mask, so no signal can reach it between its start and a call of its own.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGSYS, SIGPROF}) {
    sigdelset(&blocked, own);
  }
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  try {
    thread_ = std::make_unique<handle>();
    thread_->native = boost::thread([name, run = std::move(run), claimed = thread_->claimed] {
      pthread_setname_np(pthread_self(), name.c_str());
      run();
      // Nobody will join it now, which ThreadSanitizer would report in users' programs.
      if (process::exiting() && !claimed->exchange(true)) pthread_detach(pthread_self());
    });
  } catch (const std::exception& refusal) {
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    throw failure(errc::out_of_memory, "the system refused to start thread " + name + ": " + refusal.what());
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

// NOLINTNEXTLINE(bugprone-exception-escape): Boost throws only for a thread that joins itself
void service_thread::join() noexcept {
  const auto thread = handle::claim(std::move(thread_));
  if (!thread) return;
  const no_cancellation uncancellable;
  const boost::this_thread::disable_interruption uninterruptible;
  thread->native.join();
}

void service_thread::detach() noexcept {
  if (const auto thread = handle::claim(std::move(thread_))) thread->native.detach();
}

}  // namespace tasuki::detail
