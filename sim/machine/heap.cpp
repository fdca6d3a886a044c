#include "machine/heap.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>
#include <stdexcept>
#include <utility>

#include "machine/failure.hpp"

namespace sim {
namespace {

constexpr std::uintptr_t heap_start = std::uintptr_t{1} << 36;  // far from where Linux puts anything itself
constexpr std::size_t heap_bytes = std::size_t{64} << 20;
constexpr std::size_t granule = __STDCPP_DEFAULT_NEW_ALIGNMENT__;

enum class granule_state : std::uint8_t { plain, starts_block, freed };

/// In the granule before each block.
struct header {
  std::size_t bytes;
};

std::byte* heap = nullptr;
std::array<granule_state, heap_bytes / granule> granules{};
std::size_t bytes_used = 0;
std::size_t live_blocks = 0;
bool heap_in_use = false;

constexpr std::size_t round_up(std::size_t bytes, std::size_t step) { return (bytes + step - 1) & ~(step - 1); }

/// `heap_bytes` or more for an address outside the heap.
std::size_t offset_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address) - heap_start; }

header& header_of(std::size_t offset) { return *reinterpret_cast<header*>(heap + offset - granule); }

void* allocate(std::size_t wanted, std::size_t alignment) {
  const std::size_t bytes = round_up(std::max<std::size_t>(wanted, 1), granule);
  if (!heap_in_use) {
    if (void* const block = std::aligned_alloc(alignment, round_up(bytes, alignment))) return block;
    throw std::bad_alloc();
  }
  const std::size_t offset = round_up(bytes_used + granule, alignment);
  if (bytes > heap_bytes || offset > heap_bytes - bytes) fail("the schedule has used up its heap");
  bytes_used = offset + bytes;
  ++live_blocks;
  header_of(offset).bytes = bytes;
  granules[offset / granule] = granule_state::starts_block;
  return std::memset(heap + offset, 0xcd, bytes);
}

// Inlined into `delete`, its `free` would look to GCC like the wrong partner for `new`.
[[gnu::noinline]] void release(void* block) noexcept {
  const std::size_t offset = offset_of(block);
  if (offset >= heap_bytes) return std::free(block);
  if (granules[offset / granule] != granule_state::starts_block) fail("memory was freed twice");
  const std::size_t bytes = header_of(offset).bytes;
  std::fill_n(&granules[offset / granule], bytes / granule, granule_state::freed);
  std::memset(block, 0xdd, bytes);
  --live_blocks;
}

}  // namespace

void open_heap() {
  if (heap == nullptr) {
    void* const wanted = reinterpret_cast<void*>(heap_start);  // NOLINT(performance-no-int-to-ptr)
    if (mmap(wanted, heap_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != wanted)
      throw std::runtime_error("the system refused the addresses of the simulated heap");
    heap = static_cast<std::byte*>(wanted);
  }
  std::fill_n(granules.begin(), std::exchange(bytes_used, 0) / granule, granule_state::plain);
  heap_in_use = true;
}

void close_heap() {
  heap_in_use = false;
  if (live_blocks == 0) return;
  const auto first = std::ranges::find(granules, granule_state::starts_block) - granules.begin();
  fail("a leak: ", live_blocks, " blocks of the heap are left, and the oldest has ",
       header_of(static_cast<std::size_t>(first) * granule).bytes, " bytes");
}

bool use_heap(bool simulated) noexcept { return std::exchange(heap_in_use, simulated); }

bool is_freed(const void* address) noexcept {
  const std::size_t offset = offset_of(address);
  return offset < heap_bytes && granules[offset / granule] == granule_state::freed;
}

}  // namespace sim

// The standard library's other forms call these.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(std::size_t bytes) { return sim::allocate(bytes, sim::granule); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return sim::allocate(bytes, std::max(static_cast<std::size_t>(alignment), sim::granule));
}
void operator delete(void* block) noexcept { sim::release(block); }
void operator delete(void* block, std::size_t) noexcept { sim::release(block); }
void operator delete(void* block, std::align_val_t) noexcept { sim::release(block); }
void operator delete(void* block, std::size_t, std::align_val_t) noexcept { sim::release(block); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
