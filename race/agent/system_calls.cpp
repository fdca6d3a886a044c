// The kernel does not trap on a guarded page, but fails the call. So the C library's calls that move data keep
// its pages open, and count as the thread's own accesses.

#undef _FORTIFY_SOURCE  // it would define some of these itself

#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <span>

#include "agent/monitor.hpp"
#include "agent/real.hpp"
#include "base/scope_exit.hpp"

namespace tasuki::race {
namespace {

enum class memory : std::uint8_t { is_read, is_written };

byte_range bytes_of(const iovec& part) {
  const auto begin = reinterpret_cast<std::size_t>(part.iov_base);
  return {begin, begin + std::min(part.iov_len, SIZE_MAX / 2)};
}

/// `call` gives how many units it has moved. Nothing is allocated unless the memory is CUDA's, since signal
/// handlers make these calls too.
template <class Call>
auto transfer(const char* name, memory use, std::span<const iovec> parts, Call call, std::size_t unit = 1) {
  if (!monitor::is_open()) return call();
  std::vector<byte_range> held;
  std::uint64_t began = 0;
  for (const iovec& each : parts) {
    const byte_range bytes = bytes_of(each);
    if (!monitor::host_memory.may_hold(bytes.begin)) continue;
    const monitor::turn now;
    began = now->checker.now();
    const allocation* const in = now->checker.memory().find(bytes.begin);
    if (in != nullptr && in->is_on_host()) now->pages.hold(held.emplace_back(bytes));
  }
  if (held.empty()) return call();

  std::size_t moved = 0;
  const detail::scope_exit account([&] {
    const int saved_errno = errno;
    const origin_ptr by = origin_here(work_kind::host_access, name);
    for (const iovec& each : parts) {
      const byte_range bytes = bytes_of({each.iov_base, std::min(moved, each.iov_len)});
      moved -= bytes.size();
      monitor::turn()->checker.host_touches(bytes, use == memory::is_written, by, began);
    }
    for (const byte_range each : held) monitor::turn()->pages.release(each);
    errno = saved_errno;
  });
  const auto result = call();
  if (result > 0) moved = static_cast<std::size_t>(result) * unit;
  return result;
}

template <class Call>
auto transfer(const char* name, memory use, const void* data, std::size_t bytes, Call call,
              std::size_t unit = 1) {
  const iovec only{const_cast<void*>(data), bytes};
  return transfer(name, use, {&only, 1}, call, unit);
}

template <class Count>
std::span<const iovec> parts_of(const iovec* first, Count count) {
  const auto size = static_cast<std::size_t>(count);
  return {first, first != nullptr && size <= IOV_MAX ? size : 0};
}

std::span<const iovec> parts_of(const msghdr* message) {
  return message != nullptr ? parts_of(message->msg_iov, message->msg_iovlen) : std::span<const iovec>();
}

/// These keep their pages open, but do not count as accesses.
template <class Call>
int holding_messages(const mmsghdr* all, unsigned count, Call call) {
  std::vector<iovec> parts;
  for (const mmsghdr& each : std::span(all, all != nullptr ? std::min<unsigned>(count, IOV_MAX) : 0)) {
    for (const iovec& part : parts_of(&each.msg_hdr)) {
      if (monitor::host_memory.may_hold(bytes_of(part).begin)) parts.push_back(part);
    }
  }
  return transfer("", memory::is_read, parts, call, 0);
}

}  // namespace
}  // namespace tasuki::race

using tasuki::race::holding_messages;
using tasuki::race::memory;
using tasuki::race::parts_of;
using tasuki::race::transfer;

// NOLINTBEGIN(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name,readability-identifier-naming)

#define TASUKI_UNPACK(...) __VA_ARGS__
#define TASUKI_TRANSFER(result, name, parameters, arguments, use, where)                                   \
  extern "C" result name parameters {                                                                      \
    return transfer(#name, memory::use, TASUKI_UNPACK where, [&] { return TASUKI_REAL(name) arguments; }); \
  }
#define TASUKI_TRANSFER_ITEMS(name, parameters, arguments, use)                                     \
  extern "C" size_t name parameters {                                                               \
    return transfer(                                                                                \
        #name, memory::use, data, size * count, [&] { return TASUKI_REAL(name) arguments; }, size); \
  }

#undef fread_unlocked
#undef fwrite_unlocked

// clang-format off
TASUKI_TRANSFER(ssize_t, read, (int file, void* data, size_t bytes), (file, data, bytes), is_written, (data, bytes))
TASUKI_TRANSFER(ssize_t, write, (int file, const void* data, size_t bytes), (file, data, bytes), is_read, (data, bytes))
TASUKI_TRANSFER(ssize_t, pread, (int file, void* data, size_t bytes, off_t at), (file, data, bytes, at), is_written, (data, bytes))
TASUKI_TRANSFER(ssize_t, pread64, (int file, void* data, size_t bytes, off_t at), (file, data, bytes, at), is_written, (data, bytes))
TASUKI_TRANSFER(ssize_t, pwrite, (int file, const void* data, size_t bytes, off_t at), (file, data, bytes, at), is_read, (data, bytes))
TASUKI_TRANSFER(ssize_t, pwrite64, (int file, const void* data, size_t bytes, off_t at), (file, data, bytes, at), is_read, (data, bytes))
TASUKI_TRANSFER(ssize_t, readv, (int file, const iovec* all, int count), (file, all, count), is_written, (parts_of(all, count)))
TASUKI_TRANSFER(ssize_t, writev, (int file, const iovec* all, int count), (file, all, count), is_read, (parts_of(all, count)))
TASUKI_TRANSFER(ssize_t, preadv, (int file, const iovec* all, int count, off_t at), (file, all, count, at), is_written, (parts_of(all, count)))
TASUKI_TRANSFER(ssize_t, preadv64, (int file, const iovec* all, int count, off_t at), (file, all, count, at), is_written, (parts_of(all, count)))
TASUKI_TRANSFER(ssize_t, pwritev, (int file, const iovec* all, int count, off_t at), (file, all, count, at), is_read, (parts_of(all, count)))
TASUKI_TRANSFER(ssize_t, pwritev64, (int file, const iovec* all, int count, off_t at), (file, all, count, at), is_read, (parts_of(all, count)))
TASUKI_TRANSFER(ssize_t, recv, (int file, void* data, size_t bytes, int flags), (file, data, bytes, flags), is_written, (data, bytes))
TASUKI_TRANSFER(ssize_t, send, (int file, const void* data, size_t bytes, int flags), (file, data, bytes, flags), is_read, (data, bytes))
TASUKI_TRANSFER(ssize_t, recvfrom, (int file, void* data, size_t bytes, int flags, sockaddr* from, socklen_t* size), (file, data, bytes, flags, from, size), is_written, (data, bytes))
TASUKI_TRANSFER(ssize_t, sendto, (int file, const void* data, size_t bytes, int flags, const sockaddr* to, socklen_t size), (file, data, bytes, flags, to, size), is_read, (data, bytes))
TASUKI_TRANSFER(ssize_t, recvmsg, (int file, msghdr* message, int flags), (file, message, flags), is_written, (parts_of(message)))
TASUKI_TRANSFER(ssize_t, sendmsg, (int file, const msghdr* message, int flags), (file, message, flags), is_read, (parts_of(message)))
TASUKI_TRANSFER(ssize_t, getrandom, (void* data, size_t bytes, unsigned flags), (data, bytes, flags), is_written, (data, bytes))
TASUKI_TRANSFER_ITEMS(fread, (void* data, size_t size, size_t count, FILE* file), (data, size, count, file), is_written)
TASUKI_TRANSFER_ITEMS(fwrite, (const void* data, size_t size, size_t count, FILE* file), (data, size, count, file), is_read)
TASUKI_TRANSFER(ssize_t, preadv2, (int file, const iovec* all, int count, off_t at, int flags), (file, all, count, at, flags), is_written, (parts_of(all, count)))
TASUKI_TRANSFER(ssize_t, preadv64v2, (int file, const iovec* all, int count, off_t at, int flags), (file, all, count, at, flags), is_written, (parts_of(all, count)))
TASUKI_TRANSFER(ssize_t, pwritev2, (int file, const iovec* all, int count, off_t at, int flags), (file, all, count, at, flags), is_read, (parts_of(all, count)))
TASUKI_TRANSFER(ssize_t, pwritev64v2, (int file, const iovec* all, int count, off_t at, int flags), (file, all, count, at, flags), is_read, (parts_of(all, count)))
TASUKI_TRANSFER_ITEMS(fread_unlocked, (void* data, size_t size, size_t count, FILE* file), (data, size, count, file), is_written)
TASUKI_TRANSFER_ITEMS(fwrite_unlocked, (const void* data, size_t size, size_t count, FILE* file), (data, size, count, file), is_read)
// What _FORTIFY_SOURCE makes of them.
TASUKI_TRANSFER(ssize_t, __read_chk, (int file, void* data, size_t bytes, size_t room), (file, data, bytes, room), is_written, (data, bytes))
TASUKI_TRANSFER(ssize_t, __pread_chk, (int file, void* data, size_t bytes, off_t at, size_t room), (file, data, bytes, at, room), is_written, (data, bytes))
TASUKI_TRANSFER(ssize_t, __pread64_chk, (int file, void* data, size_t bytes, off_t at, size_t room), (file, data, bytes, at, room), is_written, (data, bytes))
TASUKI_TRANSFER(ssize_t, __recv_chk, (int file, void* data, size_t bytes, size_t room, int flags), (file, data, bytes, room, flags), is_written, (data, bytes))
TASUKI_TRANSFER(ssize_t, __recvfrom_chk, (int file, void* data, size_t bytes, size_t room, int flags, sockaddr* from, socklen_t* size), (file, data, bytes, room, flags, from, size), is_written, (data, bytes))
TASUKI_TRANSFER_ITEMS(__fread_chk, (void* data, size_t room, size_t size, size_t count, FILE* file), (data, room, size, count, file), is_written)
// clang-format on

extern "C" int recvmmsg(int file, mmsghdr* all, unsigned count, int flags, timespec* limit) {
  return holding_messages(all, count, [&] { return TASUKI_REAL(recvmmsg)(file, all, count, flags, limit); });
}

extern "C" int sendmmsg(int file, mmsghdr* all, unsigned count, int flags) {
  return holding_messages(all, count, [&] { return TASUKI_REAL(sendmmsg)(file, all, count, flags); });
}

/// For programs that go around the C library. Like its own, it passes on six words whatever the call.
extern "C" long syscall(long number, ...) noexcept {  // NOLINT(modernize-avoid-variadic-functions)
  std::array<long, 6> words{};
  std::va_list given;
  va_start(given, number);
  for (long& each : words) each = va_arg(given, long);
  va_end(given);
  const auto call = [&] {
    return TASUKI_REAL(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  };
  // NOLINTBEGIN(performance-no-int-to-ptr)
  const auto* const data = reinterpret_cast<const void*>(words[1]);
  const auto bytes = static_cast<std::size_t>(words[2]);
  switch (number) {
    case SYS_read:
    case SYS_pread64:
    case SYS_recvfrom:
      return transfer("syscall", memory::is_written, data, bytes, call);
    case SYS_write:
    case SYS_pwrite64:
    case SYS_sendto:
      return transfer("syscall", memory::is_read, data, bytes, call);
    case SYS_futex:
      return transfer("futex", memory::is_read, reinterpret_cast<const void*>(words[0]), 4, call, 0);
    default:
      return call();
  }
  // NOLINTEND(performance-no-int-to-ptr)
}

// NOLINTEND(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name,readability-identifier-naming)
