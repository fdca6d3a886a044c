#include "backend/cuda/cuda_memory.hpp"

#include <sys/mman.h>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"

namespace tasuki::detail::cuda {
namespace {

bool was_granted(cudaError_t status) {
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return false;
  }
  check(status, "allocating memory");
  return true;
}

cudaPointerAttributes attributes_of(const void* address) {
  cudaPointerAttributes found{};
  succeeded(cudaPointerGetAttributes(&found, address), "cudaPointerGetAttributes");
  return found;
}

}  // namespace

void* memory::allocate(memory_kind kind, std::size_t bytes) {
  if (kind == memory_kind::pinned && pins_own_pages_) return allocate_own_pages(bytes);
  const capture_safe_scope scope(owner_);
  void* given = nullptr;
  cudaError_t status = cudaSuccess;
  if (kind == memory_kind::pinned) {
    status = cudaHostAlloc(&given, bytes, cudaHostAllocMapped);
  } else if (kind == memory_kind::managed) {
    status = cudaMallocManaged(&given, bytes, cudaMemAttachGlobal);
  } else {
    status = cudaMalloc(&given, bytes);
  }
  return was_granted(status) ? given : nullptr;
}

/// Unlike those of `cudaHostAlloc` these outlast a reset of the device, as leases and host jobs need.
void* memory::allocate_own_pages(std::size_t bytes) const {
  void* const pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  scope_exit give_back([&] { munmap(pages, bytes); });
  madvise(pages, bytes, MADV_DONTFORK);  // or after a fork the host could write to a copy that no kernel sees
  madvise(pages, bytes, MADV_HUGEPAGE);
  if (!pin(pages, bytes)) return nullptr;
  give_back.dismiss();
  return pages;
}

void memory::release(memory_kind kind, void* given, std::size_t bytes) noexcept {
  if (kind == memory_kind::pinned && pins_own_pages_) {
    unpin(given);
    munmap(given, bytes);
    return;
  }
  call_quietly(owner_, [&] { return kind == memory_kind::pinned ? cudaFreeHost(given) : cudaFree(given); });
}

bool memory::pin(void* pages, std::size_t bytes) const {
  const capture_safe_scope scope(owner_);
  return was_granted(cudaHostRegister(pages, bytes, cudaHostRegisterMapped | cudaHostRegisterPortable));
}

void memory::unpin(void* pages) const noexcept {
  call_quietly(owner_, [&] { return cudaHostUnregister(pages); });
}

void memory::check_foreign(memory_kind kind, const void* foreign, std::size_t bytes) const {
  const capture_safe_scope scope(owner_);
  const auto is_as_said = [&](const void* address) {
    const cudaPointerAttributes found = attributes_of(address);
    if (kind == memory_kind::managed) return found.type == cudaMemoryTypeManaged;
    if (kind == memory_kind::pinned) return found.type == cudaMemoryTypeHost && found.devicePointer == address;
    return found.type == cudaMemoryTypeDevice && found.device == owner_.device;
  };
  if (!is_as_said(foreign)) {
    std::string what = concat("on device ", owner_.device);
    if (kind != memory_kind::device)
      what = kind == memory_kind::managed ? "managed" : "pinned and mapped at the same address";
    throw failure(errc::invalid_argument, "the memory is not " + what + ", as its placement says");
  }

  // For virtual memory the range is all that was reserved, and its end may not be mapped.
  const auto address = reinterpret_cast<CUdeviceptr>(foreign);
  CUdeviceptr start = 0;
  std::size_t size = 0;
  const auto ask = owner_.calls.pointer_attribute;
  const bool has_range = ask(&start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address) == CUDA_SUCCESS &&
                         ask(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address) == CUDA_SUCCESS;
  if ((has_range && bytes > start + size - address) ||
      !is_as_said(static_cast<const char*>(foreign) + bytes - 1))
    throw failure(errc::invalid_argument,
                  concat(bytes, " bytes reach past the end of the memory's allocation"));
}

bool memory::is_on_device(const void* address) const {
  const capture_safe_scope scope(owner_);
  return attributes_of(address).type == cudaMemoryTypeDevice;
}

bool memory::is_known(const void* address) const {
  const capture_safe_scope scope(owner_);
  return attributes_of(address).type != cudaMemoryTypeUnregistered;
}

}  // namespace tasuki::detail::cuda
