#pragma once

#include <set>

#include "backend/backend.hpp"
#include "backend/cuda/cuda_context.hpp"
#include "sync/locks.hpp"

namespace tasuki::detail::cuda {

/// Takes one device's memory from the driver, and tells what other memory is. backend.hpp has the contract.
/// Thread-safe after `start`.
class memory {
 public:
  explicit memory(const context& owner) noexcept : owner_(owner) {}
  memory(const memory&) = delete;
  memory& operator=(const memory&) = delete;

  /// These two need the context current. `idle` is a stream that carries no work.
  void start(const cudaDeviceProp& properties, cudaStream_t idle);
  void stop() noexcept;

  void* allocate(memory_kind kind, std::size_t bytes);
  void release(memory_kind kind, void* given, std::size_t bytes) noexcept;
  bool pin(void* pages, std::size_t bytes) const;
  void unpin(void* pages) const noexcept;

  /// A reset leaves a pool's memory allocated. Call this once the context is closed and unused.
  void free_pool_for_reset() noexcept;

  void check_foreign(memory_kind kind, const void* foreign, std::size_t bytes) const;
  [[nodiscard]] bool is_known(const void* address) const;

 private:
  void* allocate_own_pages(std::size_t bytes) const;
  cudaError_t allocate_from_pool(void*& given, std::size_t bytes);

  const context& owner_;
  bool pins_own_pages_ = false;
  bool stopped_ = false;
  cudaMemPool_t pool_ = nullptr;
  cudaStream_t idle_ = nullptr;
  mutex guard_;
  std::set<void*> from_pool_;
};

}  // namespace tasuki::detail::cuda
