#include "base/process.hpp"

#include <sched.h>

#include <algorithm>
#include <boost/thread/thread_only.hpp>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "base/failure.hpp"
#include "base/sync.hpp"

namespace tasuki::detail {
namespace process {
namespace {

std::atomic<void (*)()> exit_hook{nullptr};
std::atomic<int> activities{0};
thread_local int own_activities = 0;  // `exit` may be called from a body or a callback
bell activity_ended;

void on_exit() {
  if (forked() || is_exiting.exchange(true)) return;
  exit_hook.load()();
  activity_ended.wait_until(clock::now() + std::chrono::seconds(1),
                            [] { return activities.load() == own_activities; });
}

}  // namespace

std::atomic<bool> is_forked{false};
std::atomic<bool> is_exiting{false};

void watch(void (*wake_waiters)()) {
  if (exit_hook.exchange(wake_waiters) == nullptr) pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  static_cast<void>(std::atexit(on_exit));
}

activity::activity() noexcept {
  ++own_activities;
  ++activities;
  allowed_ = !exiting();  // NOLINT(cppcoreguidelines-prefer-member-initializer): must follow the count
}

activity::~activity() {
  --own_activities;
  --activities;
  activity_ended.ring_all();
}

unsigned cores() noexcept {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return static_cast<unsigned>(CPU_COUNT(&allowed));
  return std::max(1U, boost::thread::hardware_concurrency());
}

}  // namespace process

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
    thread_ = std::make_unique<boost::thread>([name, run = std::move(run)] {
      pthread_setname_np(pthread_self(), name.c_str());
      run();
    });
  } catch (const std::exception& refusal) {
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    throw failure(errc::out_of_memory, "the system refused to start thread " + name + ": " + refusal.what());
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

// NOLINTNEXTLINE(bugprone-exception-escape): Boost throws only for a thread that joins itself
void service_thread::join() noexcept {
  if (!thread_) return;
  const no_cancellation uncancellable;
  const boost::this_thread::disable_interruption uninterruptible;
  std::exchange(thread_, nullptr)->join();
}

void service_thread::detach() noexcept { std::exchange(thread_, nullptr)->detach(); }

}  // namespace tasuki::detail
