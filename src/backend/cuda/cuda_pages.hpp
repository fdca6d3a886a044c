#pragma once

#include <cstdint>
#include <map>

#include "backend/backend.hpp"
#include "backend/cuda/cuda_context.hpp"
#include "sync/locks.hpp"

namespace tasuki::detail::cuda {

/// The driver's virtual memory, on one device and on the host. backend.hpp has the contract. None of these
/// calls waits for the device, and what they map outlasts a reset of it. Thread-safe after `start`.
class pages {
 public:
  explicit pages(const context& owner) noexcept : owner_(owner) {}
  pages(const pages&) = delete;
  pages& operator=(const pages&) = delete;

  /// Sets the sizes of the pages, for each kind that the driver can map. Needs the context current.
  void start(device_info& info);

  void* reserve(std::size_t bytes) const;
  void unreserve(void* base, std::size_t bytes) const noexcept;
  bool map(memory_kind kind, void* at, std::size_t bytes);
  void unmap(void* at) noexcept;
  void share(const void* memory, std::size_t bytes, int peer);

  /// Frees the device's memory before a reset, and keeps the host's, which leases may be using. Call it once
  /// the context is closed and unused.
  void unmap_device();

 private:
  struct mapping {
    std::size_t bytes;
    memory_kind kind;
    std::uint64_t peers = 0;  // the devices that it has been shared with, by bit
  };

  [[nodiscard]] CUmemAllocationProp properties_of(memory_kind kind) const noexcept;
  [[nodiscard]] std::size_t page_of(memory_kind kind) const;
  template <class Call>
  void give_back(Call call) const noexcept;

  const context& owner_;
  int host_node_ = 0;
  std::size_t alignment_ = 0;
  mutex guard_;
  std::map<CUdeviceptr, mapping> mapped_ TASUKI_GUARDED_BY(guard_);
};

}  // namespace tasuki::detail::cuda
