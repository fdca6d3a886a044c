#include "backend/cuda/cuda_pages.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/scope_exit.hpp"

namespace tasuki::detail::cuda {
namespace {

CUdeviceptr address_of(const void* memory) { return reinterpret_cast<CUdeviceptr>(memory); }

CUmemAccessDesc access_from(CUmemLocation user) { return {user, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}; }

bool was_given(CUresult status, const char* call) {
  if (status != CUDA_ERROR_OUT_OF_MEMORY) check(status, call);
  return status == CUDA_SUCCESS;
}

}  // namespace

CUmemAllocationProp pages::properties_of(memory_kind kind) const noexcept {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = kind == memory_kind::pinned ? CUmemLocation{CU_MEM_LOCATION_TYPE_HOST_NUMA, host_node_}
                                                    : CUmemLocation{CU_MEM_LOCATION_TYPE_DEVICE, owner_.device};
  return properties;
}

/// It makes one to be sure, since a container may forbid the system calls that the driver needs for the host's.
std::size_t pages::page_of(memory_kind kind) const {
  const CUmemAllocationProp properties = properties_of(kind);
  std::size_t bytes = 0;
  if (owner_.calls.page_size(&bytes, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM) != CUDA_SUCCESS) return 0;
  CUmemGenericAllocationHandle trial = 0;
  const CUresult status = owner_.calls.create_pages(&trial, bytes, &properties, 0);
  if (status == CUDA_SUCCESS) owner_.calls.release_pages(trial);
  return status == CUDA_SUCCESS || status == CUDA_ERROR_OUT_OF_MEMORY ? bytes : 0;
}

void pages::start(device_info& info) {
  host_node_ = std::max(0, owner_.attribute(CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID));
  if (owner_.attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) == 0) return;
  info.device_page_bytes = page_of(memory_kind::device);
  info.pinned_page_bytes = page_of(memory_kind::pinned);
  alignment_ = std::max(info.device_page_bytes, info.pinned_page_bytes);
}

void* pages::reserve(std::size_t bytes) const {
  const capture_safe_scope scope(owner_);
  CUdeviceptr base = 0;
  if (!was_given(owner_.calls.reserve_addresses(&base, bytes, alignment_, 0, 0), "cuMemAddressReserve"))
    return nullptr;
  return reinterpret_cast<void*>(base);  // NOLINT(performance-no-int-to-ptr)
}

bool pages::map(memory_kind kind, void* at, std::size_t bytes) {
  const capture_safe_scope scope(owner_);
  const driver& calls = owner_.calls;
  CUmemAllocationProp properties = properties_of(kind);
  CUmemGenericAllocationHandle made = 0;
  if (!was_given(calls.create_pages(&made, bytes, &properties, 0), "cuMemCreate")) {
    if (kind != memory_kind::pinned) return false;
    // The node nearest to the device is full. The driver refuses the number after the last.
    CUresult status = CUDA_ERROR_OUT_OF_MEMORY;
    constexpr int max_nodes = 64;
    for (int node = 0; node != max_nodes && status == CUDA_ERROR_OUT_OF_MEMORY; ++node) {
      properties.location.id = node;
      status = calls.create_pages(&made, bytes, &properties, 0);
    }
    if (status != CUDA_SUCCESS) return false;
  }
  const scope_exit kept_by_the_mapping([&] { calls.release_pages(made); });
  if (!was_given(calls.map_pages(address_of(at), bytes, 0, made, 0), "cuMemMap")) return false;
  scope_exit undo([&] { calls.unmap_pages(address_of(at), bytes); });
  const std::array users{access_from(properties_of(memory_kind::device).location),
                         access_from(properties.location)};
  if (!was_given(calls.set_access(address_of(at), bytes, users.data(), kind == memory_kind::pinned ? 2 : 1),
                 "cuMemSetAccess"))
    return false;
  if (kind == memory_kind::pinned) madvise(at, bytes, MADV_DONTFORK);  // or a child would share and keep them
  const lock_guard lock(guard_);
  mapped_.emplace(address_of(at), mapping{bytes, kind});
  undo.dismiss();
  return true;
}

/// These calls need no context, and must be made after a reset too.
template <class Call>
void pages::give_back(Call call) const noexcept {
  try {
    const capture_safe_scope scope(owner_);
    call();
  } catch (const failure&) {
    call();
  }
}

void pages::unmap(void* at) noexcept {
  decltype(mapped_)::node_type gone;
  {
    const lock_guard lock(guard_);
    gone = mapped_.extract(address_of(at));
  }
  if (gone) give_back([&] { owner_.calls.unmap_pages(gone.key(), gone.mapped().bytes); });
}

void pages::unreserve(void* base, std::size_t bytes) const noexcept {
  give_back([&] { owner_.calls.free_addresses(address_of(base), bytes); });
}

void pages::unmap_device() {
  CUcontext callers = owner_.enter();
  cudaDeviceSynchronize();  // unmapping does not wait for the memory's users
  cudaGetLastError();
  owner_.leave(callers);
  const lock_guard lock(guard_);
  std::erase_if(mapped_, [&](const auto& each) {
    if (each.second.kind == memory_kind::device) owner_.calls.unmap_pages(each.first, each.second.bytes);
    return each.second.kind == memory_kind::device;
  });
}

/// The driver refuses where the cards cannot reach each other, and its copy then goes through the host.
void pages::share(const void* memory, std::size_t bytes, int peer) {
  const std::uint64_t bit = std::uint64_t{1} << (static_cast<unsigned>(peer) % 64);
  const capture_safe_scope scope(owner_);
  std::vector<std::pair<CUdeviceptr, std::size_t>> unshared;
  {
    const lock_guard lock(guard_);
    auto at = mapped_.upper_bound(address_of(memory));
    if (at != mapped_.begin()) --at;
    for (; at != mapped_.end() && at->first < address_of(memory) + bytes; ++at) {
      if (at->first + at->second.bytes > address_of(memory) && (at->second.peers & bit) == 0)
        unshared.emplace_back(at->first, at->second.bytes);
    }
  }
  const CUmemAccessDesc access = access_from({CU_MEM_LOCATION_TYPE_DEVICE, peer});
  for (const auto& [address, size] : unshared) {
    owner_.calls.set_access(address, size, &access, 1);
    const lock_guard lock(guard_);
    mapped_.at(address).peers |= bit;
  }
}

}  // namespace tasuki::detail::cuda
