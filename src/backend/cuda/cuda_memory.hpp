#pragma once

#include "backend/backend.hpp"
#include "backend/cuda/cuda_context.hpp"

namespace tasuki::detail::cuda {

/// Makes plain allocations on one device, and tells what other memory is. backend.hpp has the contract.
/// Thread-safe after `start`.
class memory {
 public:
  explicit memory(const context& owner) noexcept : owner_(owner) {}
  memory(const memory&) = delete;
  memory& operator=(const memory&) = delete;

  void start(bool pins_own_pages) noexcept { pins_own_pages_ = pins_own_pages; }

  void* allocate(memory_kind kind, std::size_t bytes);
  void release(memory_kind kind, void* given, std::size_t bytes) noexcept;
  bool pin(void* pages, std::size_t bytes) const;
  void unpin(void* pages) const noexcept;

  void check_foreign(memory_kind kind, const void* foreign, std::size_t bytes) const;
  [[nodiscard]] bool is_known(const void* address) const;
  [[nodiscard]] bool is_on_device(const void* address) const;

 private:
  void* allocate_own_pages(std::size_t bytes) const;

  const context& owner_;
  bool pins_own_pages_ = false;
};

}  // namespace tasuki::detail::cuda
