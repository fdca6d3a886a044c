#pragma once

#include <array>
#include <functional>
#include <list>

#include "backend/backend.hpp"
#include "memory/block_pool.hpp"
#include "sync/locks.hpp"

namespace tasuki::detail {

/// A pool on plain allocations, for managed memory and for drivers without virtual memory. Only a slab that is
/// wholly idle can go back, and that waits for the device.
class slab_pool final : public block_pool {
 public:
  /// `is_quiet` says whether the device has no work of ours, so that freeing would stall nobody.
  slab_pool(backend& device, memory_kind kind, driver_account& account, std::function<bool()> is_quiet) noexcept
      : device_(device), kind_(kind), account_(account), is_quiet_(std::move(is_quiet)) {}
  ~slab_pool() override;

  pool_block allocate(std::size_t bytes) override;
  void free(const pool_block& freed) override;
  bool reserve(std::size_t bytes) override;
  std::size_t give_back_one(spare which) override;
  bool age() override;

 private:
  /// Small blocks stay out of large slabs, so that one of them cannot keep a gigabyte from going back. The
  /// reserve serves both.
  enum class tier : std::uint8_t { small, large, reserve };
  struct slab {
    std::byte* base;
    std::size_t bytes;
    tier serves;
    std::size_t blocks = 0;
    unsigned idle_since = 0;
  };

  free_list& idle(tier of) noexcept TASUKI_REQUIRES(guard_) { return idle_[static_cast<std::size_t>(of)]; }
  pool_block grow(tier serves, std::size_t slab_bytes, std::size_t bytes);
  std::size_t give_back_if(const std::function<bool(const slab&)>& is_unwanted);

  backend& device_;
  const memory_kind kind_;
  driver_account& account_;
  std::function<bool()> is_quiet_;

  mutex guard_;
  std::list<slab> slabs_ TASUKI_GUARDED_BY(guard_);
  std::array<free_list, 3> idle_ TASUKI_GUARDED_BY(guard_);
  atomic<unsigned> round_{0};
};

}  // namespace tasuki::detail
