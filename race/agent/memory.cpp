#include "agent/memory.hpp"

#include <cstring>

#include "agent/monitor.hpp"

namespace tasuki::race {
namespace {

constexpr std::size_t page = page_guard::page_bytes;

/// Whether the C library's allocator has given this block a mapping of its own. Its header then begins a page.
bool has_own_pages(std::size_t address) {
  if (address % page != 2 * sizeof(std::size_t)) return false;
  std::size_t size_and_flags = 0;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  std::memcpy(&size_and_flags, reinterpret_cast<const std::size_t*>(address) - 1, sizeof size_and_flags);
  constexpr std::size_t is_mapped = 2;
  return size_and_flags % page == is_mapped;
}

memory_kind kind_of(const Sanitizer_ResourceMemoryData& made, std::string_view call) {
  if ((made.flags & SANITIZER_MEMORY_FLAG_MANAGED) != 0) return memory_kind::managed;
  if (call == "cuMemHostRegister") return memory_kind::registered;
  return call == "cuMemHostAlloc" || call == "cuMemAllocHost" ? memory_kind::pinned : memory_kind::device;
}

void add(const allocation& made) {
  const monitor::turn now;
  if (made.is_on_host()) monitor::host_memory.add(made.bytes);
  now->checker.allocate(made);
}

}  // namespace

void memory_made(const Sanitizer_ResourceMemoryData& made, std::string_view call) {
  if ((made.flags &
       (SANITIZER_MEMORY_FLAG_CG_RUNTIME | SANITIZER_MEMORY_FLAG_CNP | SANITIZER_MEMORY_FLAG_PEER)) != 0)
    return;
  const byte_range bytes{made.address, made.address + made.size};
  const memory_kind kind = kind_of(made, call);
  add({bytes, kind, origin_here(work_kind::allocation, std::string(call))});
  if (kind != memory_kind::registered) return;

  // Anything may share a page at either end: the heap's own records, a mutex, a stack.
  const bool is_alone = has_own_pages(bytes.begin);
  const monitor::turn now;
  if ((made.permissions & SANITIZER_MEMORY_PERMISSION_WRITE) == 0) now->pages.exempt(bytes);
  if (bytes.begin % page != 0 && !is_alone) now->pages.exempt({bytes.begin, bytes.begin + 1});
  if (bytes.end % page != 0 && !is_alone) now->pages.exempt({bytes.end - 1, bytes.end});
}

void memory_ends(byte_range bytes, std::string_view call) {
  const origin_ptr by = origin_here(work_kind::free, std::string(call));
  const monitor::turn now;
  now->checker.release(bytes, by);
  monitor::host_memory.remove(bytes);
  // A page at either end may have a neighbour that still needs its exemption.
  const auto is_shared = [&](std::size_t address) {
    return now->checker.is_on_host(byte_set(byte_range{address / page * page, (address / page * page) + page}));
  };
  const std::size_t begin = is_shared(bytes.begin) ? (bytes.begin / page * page) + page : bytes.begin;
  const std::size_t end = is_shared(bytes.end - 1) ? (bytes.end - 1) / page * page : bytes.end;
  if (begin < end) now->pages.forget({begin, end});
}

void access_given(byte_range bytes, bool to_host) {
  if (const monitor::turn now; const allocation* const known = now->checker.memory().find(bytes.begin)) {
    if (known->is_on_host() || !to_host) return;
  }
  add({bytes, to_host ? memory_kind::pinned : memory_kind::device,
       origin_here(work_kind::allocation, "cuMemSetAccess")});
}

}  // namespace tasuki::race
