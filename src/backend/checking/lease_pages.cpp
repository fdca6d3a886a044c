#include "backend/checking/lease_pages.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <deque>
#include <mutex>

#include "backend/checking/findings.hpp"
#include "base/failure.hpp"
#include "sync/process.hpp"

namespace tasuki::detail {
namespace {

/// The addresses of this many ended leases stay reserved, within this much address space.
constexpr std::size_t max_ended = 8192;
constexpr std::size_t max_ended_bytes = std::size_t{64} << 30;

std::size_t page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }
std::size_t whole_pages(std::size_t bytes) { return (bytes + page_size() - 1) / page_size() * page_size(); }

struct mapping {
  std::size_t bytes;
  std::byte* alias;  // of the lease's first byte, which is at `memory`, and for jobs at `elsewhere`
  const std::byte* memory;
  const std::byte* elsewhere;
  use_label lease;
  ordering* users;  // null once its runtime has gone
  bool ended = false;
};

/// The signal handler's view of all runtimes. Nothing that can fault runs under the lock.
struct all_mappings {
  mutex guard;
  std::map<std::byte*, mapping> by_address;
  std::deque<std::byte*> ended;
  std::size_t ended_bytes = 0;
  struct sigaction earlier_handler{};

  /// Needs the lock.
  auto find(std::byte* address) {
    auto next = by_address.upper_bound(address);
    if (next == by_address.begin()) return by_address.end();
    return address < (--next)->first + next->second.bytes ? next : by_address.end();
  }
};

class message {
 public:
  void add(std::string_view part) noexcept { size_ += part.copy(rest().data(), rest().size()); }
  void truncate(std::size_t size) noexcept { size_ = size; }
  bool add_user_of(ordering& users, const void* address) noexcept {
    const std::size_t added = users.copy_user_of(address, rest());
    size_ += added;
    return added != 0;
  }
  [[nodiscard]] std::string_view text() const noexcept { return {text_.data(), size_}; }

 private:
  std::span<char> rest() noexcept { return std::span(text_).subspan(size_); }

  std::array<char, 2048> text_{};
  std::size_t size_ = 0;
};

void explain(const mapping& hit, const std::byte* address, message& out) {
  out.add(hit.ended ? "bad pointer: it was used after the end of "
                    : "bad pointer: a write through a pointer from the read by ");
  out.add(*hit.lease);
  if (!hit.ended || hit.users == nullptr) return;
  const std::size_t without_user = out.text().size();
  out.add("\n  the data was last given to ");
  const std::ptrdiff_t offset = address - hit.alias;
  const bool known = (hit.elsewhere != nullptr && out.add_user_of(*hit.users, hit.elsewhere + offset)) ||
                     out.add_user_of(*hit.users, hit.memory + offset);
  if (!known) out.truncate(without_user);
}

void pass_on(int signal, siginfo_t* info, void* context) {
  const struct sigaction& earlier = immortal<all_mappings>().earlier_handler;
  pthread_sigmask(SIG_BLOCK, &earlier.sa_mask, nullptr);
  if ((static_cast<unsigned>(earlier.sa_flags) & SA_RESETHAND) != 0)
    static_cast<void>(std::signal(signal, SIG_DFL));
  if ((earlier.sa_flags & SA_SIGINFO) != 0) return earlier.sa_sigaction(signal, info, context);
  if (earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN) return earlier.sa_handler(signal);
  // A fault happens again on return, and then does what it would have done without us.
  sigaction(signal, &earlier, nullptr);
  if (info->si_code <= 0) static_cast<void>(raise(signal));
}

void on_fault(int signal, siginfo_t* info, void* context) {
  if (process::forked() || info->si_code != SEGV_ACCERR) return pass_on(signal, info, context);
  const int saved_errno = errno;
  auto& all = immortal<all_mappings>();
  auto* const address = static_cast<std::byte*>(info->si_addr);
  std::unique_lock lock(all.guard);
  const auto hit = all.find(address);
  if (hit == all.by_address.end()) {
    lock.unlock();
    return pass_on(signal, info, context);
  }
  message out;
  explain(hit->second, address, out);
  mprotect(hit->first, hit->second.bytes, PROT_READ | PROT_WRITE);  // in case the program is to go on
  lock.unlock();
  report_finding(finding_kind::bad_pointer, out.text());
  errno = saved_errno;
}

void install_handler() {
  prepare_findings();
  struct sigaction action{};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &action, &immortal<all_mappings>().earlier_handler);
}

}  // namespace

lease_pages::lease_pages(ordering& users) : users_(users), file_(memfd_create("tasuki-pinned", MFD_CLOEXEC)) {
  if (file_ < 0) {
    throw failure(errc::unsupported, "checking needs memfd_create: " + std::generic_category().message(errno));
  }
  static std::once_flag installed;
  std::call_once(installed, install_handler);
}

lease_pages::~lease_pages() {
  ::close(file_);
  auto& all = immortal<all_mappings>();
  const lock_guard lock(all.guard);
  for (auto& [address, each] : all.by_address) {
    if (each.users == &users_) each.users = nullptr;
  }
}

void* lease_pages::allocate(std::size_t bytes) {
  const lock_guard lock(guard_);
  const std::size_t offset = file_bytes_;
  if (ftruncate(file_, static_cast<off_t>(offset + whole_pages(bytes))) != 0) return nullptr;
  file_bytes_ += whole_pages(bytes);
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_, static_cast<off_t>(offset));
  if (memory == MAP_FAILED) return nullptr;
  slabs_.emplace(static_cast<std::byte*>(memory), slab{bytes, offset});
  return memory;
}

void lease_pages::release(void* memory, std::size_t bytes) noexcept {
  const lock_guard lock(guard_);
  const std::size_t offset = slabs_.extract(static_cast<std::byte*>(memory)).mapped().offset;
  munmap(memory, bytes);
  fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(whole_pages(bytes)));
}

void lease_pages::open(const void* key, const memory_use& lease, const void* elsewhere) {
  const auto* const memory = static_cast<const std::byte*>(lease.data);
  const lock_guard lock(guard_);
  auto home = slabs_.upper_bound(memory);
  if (lease.bytes == 0 || home == slabs_.begin() || memory >= (--home)->first + home->second.bytes) return;

  const std::size_t offset = home->second.offset + static_cast<std::size_t>(memory - home->first);
  const std::size_t into_page = offset % page_size();
  const std::size_t bytes = whole_pages(into_page + lease.bytes);
  void* const pages = mmap(nullptr, bytes, lease.writes ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED, file_,
                           static_cast<off_t>(offset - into_page));
  if (pages == MAP_FAILED) return;
  std::byte* const alias = static_cast<std::byte*>(pages) + into_page;
  open_.emplace(key, open_view{memory, lease.bytes, alias});

  auto& all = immortal<all_mappings>();
  const lock_guard all_lock(all.guard);
  all.by_address.emplace(
      static_cast<std::byte*>(pages),
      mapping{bytes, alias, memory, static_cast<const std::byte*>(elsewhere), lease.who, &users_});
}

void* lease_pages::translate(const void* key, void* memory) {
  const auto* const wanted = static_cast<const std::byte*>(memory);
  const lock_guard lock(guard_);
  for (auto [at, end] = open_.equal_range(key); at != end; ++at) {
    const open_view& each = at->second;
    if (wanted >= each.memory && wanted < each.memory + each.bytes) return each.alias + (wanted - each.memory);
  }
  return memory;
}

void lease_pages::close(const void* key) {
  auto& all = immortal<all_mappings>();
  const lock_guard lock(guard_);
  const lock_guard all_lock(all.guard);
  for (auto [at, end] = open_.equal_range(key); at != end; at = open_.erase(at)) {
    auto& [pages, closed] = *all.find(at->second.alias);
    mprotect(pages, closed.bytes, PROT_NONE);
    closed.ended = true;
    all.ended.push_back(pages);
    all.ended_bytes += closed.bytes;
  }
  for (; all.ended.size() > max_ended || all.ended_bytes > max_ended_bytes; all.ended.pop_front()) {
    const std::size_t bytes = all.by_address.extract(all.ended.front()).mapped().bytes;
    munmap(all.ended.front(), bytes);
    all.ended_bytes -= bytes;
  }
}

}  // namespace tasuki::detail
