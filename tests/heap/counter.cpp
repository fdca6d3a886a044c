#include "heap/counter.hpp"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace {

// Relaxed, and paired with nothing: any stronger order would hide races from ThreadSanitizer.
std::atomic<std::ptrdiff_t> live_bytes{0};
thread_local std::size_t own_bytes = 0;

constexpr std::align_val_t usual_alignment{alignof(std::max_align_t)};

std::ptrdiff_t block_size(void* block) { return static_cast<std::ptrdiff_t>(malloc_usable_size(block)); }

void* counted_allocate(std::size_t bytes, std::align_val_t alignment) noexcept {
  void* block = nullptr;
  if (posix_memalign(&block, static_cast<std::size_t>(std::max(alignment, usual_alignment)), bytes) != 0)
    return nullptr;
  live_bytes.fetch_add(block_size(block), std::memory_order_relaxed);
  own_bytes += bytes;
  return block;
}

void counted_free(void* block) noexcept {
  if (block == nullptr) return;
  live_bytes.fetch_sub(block_size(block), std::memory_order_relaxed);
  std::free(block);
}

void* or_throw(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

}  // namespace

std::ptrdiff_t tasuki::testing::live_heap_bytes() noexcept {
  return live_bytes.load(std::memory_order_relaxed);
}

std::size_t tasuki::testing::bytes_allocated_by_this_thread() noexcept { return own_bytes; }

// A sanitizer's own forms do not call each other, so all that can meet on one block are replaced. Its array
// forms stay, and go uncounted.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the standard library's names are reserved
void* operator new(std::size_t bytes) { return or_throw(counted_allocate(bytes, usual_alignment)); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return or_throw(counted_allocate(bytes, alignment));
}
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  return counted_allocate(bytes, usual_alignment);
}
void* operator new(std::size_t bytes, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  return counted_allocate(bytes, alignment);
}

void operator delete(void* block) noexcept { counted_free(block); }
void operator delete(void* block, std::size_t) noexcept { counted_free(block); }
void operator delete(void* block, std::align_val_t) noexcept { counted_free(block); }
void operator delete(void* block, std::size_t, std::align_val_t) noexcept { counted_free(block); }
void operator delete(void* block, const std::nothrow_t&) noexcept { counted_free(block); }
void operator delete(void* block, std::align_val_t, const std::nothrow_t&) noexcept { counted_free(block); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
