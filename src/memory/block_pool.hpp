#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "memory/free_list.hpp"
#include "sync/system.hpp"

namespace tasuki::detail {

/// Which of a pool's idle memory may go back to the driver.
enum class spare : std::uint8_t {
  any,    ///< The reserve too, but last.
  stale,  ///< Above the reserve, and unused for `rounds_until_stale` calls of `age`.
};

inline constexpr unsigned rounds_until_stale = 3;

/// Cuts one kind of memory into blocks, and keeps what is freed for the next. Thread-safe, and it holds no lock
/// across a driver call that an unrelated block would need.
class block_pool {
 public:
  block_pool() = default;
  block_pool(const block_pool&) = delete;
  block_pool& operator=(const block_pool&) = delete;
  virtual ~block_pool() = default;

  /// `bytes` is not zero, and a multiple of 256. The block is null if the driver has no more.
  virtual pool_block allocate(std::size_t bytes) = 0;
  /// The same within one mapping, for up to a page.
  virtual pool_block allocate_unbroken(std::size_t bytes) { return allocate(bytes); }
  virtual void free(const pool_block& freed) = 0;

  /// For start-up. False if the driver refuses.
  virtual bool reserve(std::size_t bytes) = 0;

  /// Gives the driver one page or slab, and returns its bytes, or 0 if there is none.
  virtual std::size_t give_back_one(spare which) = 0;

  /// Begins a new round. False if the pool has nothing idle above its reserve.
  virtual bool age() = 0;

  /// What blocks keep from the driver without using it, beyond that many pages.
  struct waste {
    std::size_t stranded = 0;
    std::size_t largest_hole = 0;  ///< A block of up to this size would use some of that.
  };
  [[nodiscard]] virtual waste wasted(std::size_t /*ignored_pages*/) const noexcept { return {}; }
};

/// What one side has taken from the driver. Before that passes the limit, idle memory goes back. Thread-safe.
class driver_account {
 public:
  explicit driver_account(std::size_t limit) noexcept : limit_(limit) {}

  /// For start-up.
  void add(block_pool& source) { pools_.push_back(&source); }

  /// Comes before the driver's call. It never refuses, since the heap has admitted the request.
  void take(std::size_t bytes) {
    taken_ += bytes;
    for (block_pool* each : pools_) {
      while (taken() > limit_ && each->give_back_one(spare::any) != 0) {
      }
    }
  }

  void refund(std::size_t bytes) noexcept { taken_ -= bytes; }
  [[nodiscard]] std::size_t taken() const noexcept { return taken_.load(); }
  [[nodiscard]] std::size_t left() const noexcept { return limit_ - std::min(limit_, taken()); }

 private:
  const std::size_t limit_;
  atomic<std::size_t> taken_{0};
  std::vector<block_pool*> pools_;
};

}  // namespace tasuki::detail
