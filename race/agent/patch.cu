// What the Sanitizer API makes each kernel call before it touches global memory.

#include <sanitizer_patching.h>

#include "race/access_table.hpp"

namespace {

using namespace tasuki::race::table;
using word = unsigned long long;

template <class T>
__device__ T load(const T& from) {
  return *static_cast<const volatile T*>(&from);
}

/// Null if the table is full.
__device__ entry* entry_for(header& table, word key) {
  const auto capacity = static_cast<unsigned>(table.given.capacity);
  auto* const entries = reinterpret_cast<entry*>(&table + 1);
  auto* const slots = reinterpret_cast<word*>(entries + capacity);
  unsigned at = __umulhi(static_cast<unsigned>((key * 0x9e3779b97f4a7c15ULL) >> 32), 2 * capacity);
  // A slot that is complete never changes, so the multiprocessor's own cache can answer.
  if (const word known = __ldca(&slots[at]); known >> index_bits == key && (known & no_room) - 1 < capacity)
    return &entries[(known & no_room) - 1];
  for (unsigned probes = 0; probes != 128;) {
    word slot = load(slots[at]);
    if (slot == 0) {
      if (load(table.entries) > capacity) return nullptr;
      slot = atomicCAS(&slots[at], 0, key << index_bits);
    }
    if (slot == 0) {
      const unsigned index = atomicAdd(&table.entries, 1);
      if (index < capacity) entries[index].key = key;
      slot = (key << index_bits) | (index < capacity ? index + 1 : no_room);
      atomicExch(&slots[at], slot);
    }
    if (slot >> index_bits != key) {
      at = at + 1 == 2 * capacity ? 0 : at + 1;
      ++probes;
    } else if (const word index = slot & no_room; index != 0) {  // or its maker has yet to say
      return index == no_room ? nullptr : &entries[index - 1];
    }
  }
  atomicMax(&table.entries, capacity + 1);
  return nullptr;
}

__device__ void note(void* data, access kind, word address, word bytes) {
  if (data == nullptr || address == 0) return;
  while (bytes != 0) {
    const word offset = address % 64;
    const word here = bytes < 64 - offset ? bytes : 64 - offset;
    const word key = (address >> page_bits << access_bits) | static_cast<word>(kind);
    if (entry* const found = entry_for(*static_cast<header*>(data), key)) {
      word& bits = reinterpret_cast<word&>(found->bits[address % page_bytes / 64]);
      const word own = ~0ULL >> (64 - here) << offset;
      // A warp's loads of one word are one request, and its atomics are 32. A lone thread would only wait for
      // it.
      if (__popc(__activemask()) == 1 || (load(bits) & own) != own) atomicOr(&bits, own);
    }
    address += here;
    bytes -= here;
  }
}

__device__ bool is_marked(const marks& all, word pc) {
  const word number = (pc - all.code) / instruction_bytes % marks::count;
  return all.code != 0 && (all.bits[number / 32] >> (number % 32) & 1) != 0;
}

}  // namespace

extern "C" __device__ __noinline__ SanitizerPatchResult on_access(void* data, uint64_t pc, void* address,
                                                                  uint32_t bytes, uint32_t flags, const void*) {
  if (data == nullptr || (flags & SANITIZER_MEMORY_DEVICE_FLAG_PREFETCH) != 0) return SANITIZER_PATCH_SUCCESS;
  header& table = *static_cast<header*>(data);
  const bool marked = is_marked(table.given.marked, pc);
  access kind = marked ? access::reduction : access::exchange;
  if ((flags & SANITIZER_MEMORY_DEVICE_FLAG_WRITE) == 0) {
    kind = marked ? access::flag_load : access::read;
  } else if ((flags & SANITIZER_MEMORY_DEVICE_FLAG_READ) == 0) {
    kind = marked ? access::flag_store : access::write;
  }
  if ((flags & SANITIZER_MEMORY_DEVICE_FLAG_ATOMSYS) != 0) table.had_system_atomic = 1;
  note(data, kind, reinterpret_cast<word>(address), bytes);
  return SANITIZER_PATCH_SUCCESS;
}

extern "C" __device__ __noinline__ SanitizerPatchResult on_async_copy(void* data, uint64_t, void* from,
                                                                      uint32_t, uint32_t bytes) {
  note(data, access::read, reinterpret_cast<word>(from), bytes);
  return SANITIZER_PATCH_SUCCESS;
}

// Bulk copies count in blocks of 16 bytes.

extern "C" __device__ __noinline__ SanitizerPatchResult on_bulk_read(void* data, uint64_t, uint64_t from,
                                                                     uint32_t, uint32_t,
                                                                     uint32_t blocks_and_mask, uint32_t) {
  note(data, access::read, from, 16 * (blocks_and_mask & 0xffff));
  return SANITIZER_PATCH_SUCCESS;
}

extern "C" __device__ __noinline__ SanitizerPatchResult on_bulk_write(void* data, uint64_t, uint64_t to,
                                                                      uint32_t, uint32_t blocks) {
  note(data, access::write, to, 16 * blocks);
  return SANITIZER_PATCH_SUCCESS;
}
