#include "agent/faults.hpp"

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <span>

#include "agent/monitor.hpp"
#include "agent/real.hpp"
#include "agent/stacks.hpp"
#include "race/host_code.hpp"

namespace tasuki::race {
namespace {

constexpr greg_t trap_flag = 0x100;
constexpr greg_t fault_was_write = 2;
constexpr unsigned on_stack_or_restart = SA_ONSTACK | SA_RESTART;

constinit std::atomic<bool> is_watching{false};
/// What the program has asked for, and believes to be installed.
constinit struct sigaction for_segv{};
constinit struct sigaction for_trap{};

struct stepping {
  std::array<std::size_t, 32> addresses;  // whose pages are open for this thread's next instruction
  std::size_t count;
  bool has_stepped;
  std::size_t retried_address;
  std::uint64_t retried_at;
};
constinit thread_local stepping own{};

bool is_ours(int signal) {
  return is_watching.load() && (signal == SIGSEGV || signal == SIGTRAP) && !monitor::is_borrowed();
}
struct sigaction& programs(int signal) { return signal == SIGSEGV ? for_segv : for_trap; }

/// A thread that blocks either would be killed by it.
sigset_t without_ours(sigset_t all) {
  sigdelset(&all, SIGSEGV);
  sigdelset(&all, SIGTRAP);
  return all;
}

void pass_on(int signal, siginfo_t* info, void* context) {
  const struct sigaction wanted = programs(signal);
  const bool was_sent = info->si_code <= 0;
  if (wanted.sa_handler == SIG_IGN && was_sent) return;
  if (wanted.sa_handler == SIG_DFL || wanted.sa_handler == SIG_IGN) {
    const struct sigaction fatal{};
    TASUKI_REAL(sigaction)(signal, &fatal, nullptr);
    if (was_sent || signal == SIGTRAP) static_cast<void>(raise(signal));  // a fault happens again by itself
    return;
  }
  sigset_t mask = static_cast<ucontext_t*>(context)->uc_sigmask;
  sigorset(&mask, &mask, &wanted.sa_mask);
  mask = without_ours(mask);  // the handler may touch a guarded page too
  TASUKI_REAL(pthread_sigmask)(SIG_SETMASK, &mask, nullptr);
  if ((static_cast<unsigned>(wanted.sa_flags) & SA_RESETHAND) != 0) programs(signal) = {};
  (wanted.sa_flags & SA_SIGINFO) != 0 ? wanted.sa_sigaction(signal, info, context) : wanted.sa_handler(signal);
}

/// False if the fault is the program's own.
bool take_fault(std::size_t address, std::span<greg_t> registers) {
  const auto instruction = static_cast<std::uintptr_t>(registers[REG_RIP]);
  const auto by = std::make_shared<origin>(
      origin{.kind = work_kind::host_access, .thread = gettid(), .stack = stack_from(instruction)});
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* const code = reinterpret_cast<const unsigned char*>(instruction);
  const host_instruction what = address == instruction ? host_instruction() : decode(code);
  const bool writes = (registers[REG_ERR] & fault_was_write) != 0;
  const bool is_meant = writes || !scans_ahead(instruction);

  const monitor::turn now;
  if (!now->pages.is_protected(address)) {
    // Another thread may have opened it just now.
    const bool again = own.retried_address == address && own.retried_at == now->pages.changes();
    own.retried_address = address;
    own.retried_at = now->pages.changes();
    return !again;
  }
  if (is_in_driver(by->stack)) {
    now->pages.open(address);
    return true;
  }
  // At the start of a page it may be the second part of an access, of which less is left.
  const allocation* const in = now->checker.memory().find(address);
  const bool is_whole = address % page_guard::page_bytes != 0 || (in != nullptr && in->bytes.begin == address);
  if (is_meant) now->checker.host_touches({address, address + (is_whole ? what.bytes : 1)}, writes, by);
  if (what.is_atomic) {  // it may be a mutex, whose futex the kernel has to reach
    if (now->pages.is_protected(address)) monitor::count(gap::shared_page);
    now->pages.exempt({address, address + 1});
  }
  if (!now->pages.is_protected(address)) return true;
  if (own.count == own.addresses.size()) now->pages.open(address);
  if (!now->pages.count_step(address)) {
    monitor::count(gap::busy_page);
    return true;
  }
  now->pages.hold({address, address + 1});
  own.addresses.at(own.count++) = address;
  own.has_stepped = true;
  registers[REG_EFL] |= trap_flag;
  return true;
}

void end_step(std::span<greg_t> registers) {
  registers[REG_EFL] &= ~trap_flag;
  if (!monitor::is_open()) return;
  const monitor::turn now;
  for (const std::size_t each : std::span(own.addresses).first(std::exchange(own.count, 0)))
    now->pages.release({each, each + 1});
}

void on_signal(int signal, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  const std::span<greg_t> registers(static_cast<ucontext_t*>(context)->uc_mcontext.gregs);
  bool taken = false;
  if (signal == SIGSEGV && info->si_code == SEGV_ACCERR && monitor::is_open()) {
    taken = take_fault(reinterpret_cast<std::size_t>(info->si_addr), registers);
  } else if (signal == SIGTRAP && info->si_code == TRAP_TRACE && own.has_stepped) {
    end_step(registers);
    taken = true;
  }
  errno = saved_errno;
  if (!taken) pass_on(signal, info, context);
}

void install(int signal) {
  struct sigaction ours{};
  ours.sa_sigaction = on_signal;
  ours.sa_flags =
      SA_SIGINFO | static_cast<int>(static_cast<unsigned>(programs(signal).sa_flags) & on_stack_or_restart);
  sigfillset(&ours.sa_mask);
  TASUKI_REAL(sigaction)(signal, &ours, nullptr);
}

template <class Real>
sighandler_t set_handler(Real real, int signal, sighandler_t handler, unsigned flags) {
  if (!is_ours(signal)) return real(signal, handler);
  struct sigaction wanted{};
  struct sigaction earlier{};
  wanted.sa_handler = handler;
  wanted.sa_flags = static_cast<int>(flags);
  sigaction(signal, &wanted, &earlier);
  return earlier.sa_handler;
}

template <class Real>
int set_mask(Real real, int how, const sigset_t* wanted, sigset_t* earlier) {
  if (wanted == nullptr || how == SIG_UNBLOCK || !is_watching.load()) return real(how, wanted, earlier);
  const sigset_t allowed = without_ours(*wanted);
  return real(how, &allowed, earlier);
}

}  // namespace

void watch_faults() {
  sigset_t ours;
  sigemptyset(&ours);
  for (const int each : {SIGSEGV, SIGTRAP}) {
    TASUKI_REAL(sigaction)(each, nullptr, &programs(each));
    install(each);
    sigaddset(&ours, each);
  }
  TASUKI_REAL(pthread_sigmask)(SIG_UNBLOCK, &ours, nullptr);
  is_watching = true;
}

}  // namespace tasuki::race

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

extern "C" int sigaction(int signal, const struct sigaction* wanted, struct sigaction* earlier) noexcept {
  using namespace tasuki::race;
  struct sigaction changed{};
  if (wanted != nullptr) changed = *wanted;
  if (!is_ours(signal)) {
    if (is_watching.load()) changed.sa_mask = without_ours(changed.sa_mask);
    return TASUKI_REAL(sigaction)(signal, wanted != nullptr ? &changed : nullptr, earlier);
  }
  if (earlier != nullptr) *earlier = programs(signal);
  if (wanted != nullptr) {
    programs(signal) = changed;
    install(signal);
  }
  return 0;
}

extern "C" sighandler_t signal(int number, sighandler_t handler) noexcept {
  return tasuki::race::set_handler(TASUKI_REAL(signal), number, handler, SA_RESTART);
}

/// What `signal` is in strict C.
extern "C" sighandler_t __sysv_signal(int number,
                                      sighandler_t handler) noexcept {  // NOLINT(readability-identifier-naming)
  return tasuki::race::set_handler(TASUKI_REAL(__sysv_signal), number, handler, SA_RESETHAND | SA_NODEFER);
}

extern "C" int pthread_sigmask(int how, const sigset_t* wanted, sigset_t* earlier) noexcept {
  return tasuki::race::set_mask(TASUKI_REAL(pthread_sigmask), how, wanted, earlier);
}

extern "C" int sigprocmask(int how, const sigset_t* wanted, sigset_t* earlier) noexcept {
  return tasuki::race::set_mask(TASUKI_REAL(sigprocmask), how, wanted, earlier);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
