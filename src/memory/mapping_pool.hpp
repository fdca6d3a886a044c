#pragma once

#include <map>

#include "backend/backend.hpp"
#include "memory/block_pool.hpp"
#include "sync/locks.hpp"

namespace tasuki::detail {

/// A pool of pinned blocks that are each one mapping, of whole pages. A freed one can serve only a request of
/// about its size.
class mapping_pool final : public block_pool {
 public:
  mapping_pool(backend& device, driver_account& account) noexcept : device_(device), account_(account) {}
  ~mapping_pool() override;

  pool_block allocate(std::size_t bytes) override;
  void free(const pool_block& freed) override;
  bool reserve(std::size_t /*bytes*/) override { return false; }
  std::size_t give_back_one(spare which) override;
  bool age() override;
  [[nodiscard]] waste wasted(std::size_t /*ignored_pages*/) const noexcept override {
    return {.stranded = stranded_.load()};
  }

 private:
  struct idle_mapping {
    std::byte* base;
    unsigned since;
  };
  using idle_index = std::multimap<std::size_t, idle_mapping>;  // by size

  std::size_t unmap(const idle_index::node_type& unwanted) noexcept;

  backend& device_;
  driver_account& account_;
  atomic<std::size_t> stranded_{0};

  mutex guard_;
  idle_index idle_ TASUKI_GUARDED_BY(guard_);
  unsigned round_ TASUKI_GUARDED_BY(guard_) = 0;
};

}  // namespace tasuki::detail
