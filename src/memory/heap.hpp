#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <tasuki/options.hpp>
#include <tasuki/statistics.hpp>

#include "memory/pool.hpp"

namespace tasuki::detail {

class heap;

/// Memory that may be needed: one copy of a buffer, or a staging area. It is first charged to its side's limit,
/// then allocated, and both last until it is destroyed. Thread-safe.
class region {
 public:
  region(heap& owner, memory_kind kind, std::size_t bytes) noexcept;
  region(const region&) = delete;
  region& operator=(const region&) = delete;
  ~region();

  /// Makes a region of zero bytes stand for memory that is someone else's.
  void point_at(std::byte* foreign) noexcept { data_ = foreign; }

  /// Null until allocated, and for zero bytes.
  [[nodiscard]] std::byte* data() const noexcept { return data_.load(); }
  [[nodiscard]] bool missing() const noexcept { return bytes_ != 0 && data() == nullptr; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  [[nodiscard]] side charged_to() const noexcept {
    return kind_ == memory_kind::pinned ? side::host : side::device;
  }

  /// Says that no handle keeps it any more, so that it comes back when its jobs and leases end, and an
  /// allocation may wait for that.
  void set_returning() noexcept;

 private:
  friend class heap;

  heap& owner_;
  memory_kind kind_;
  std::size_t bytes_;
  atomic<std::byte*> data_{nullptr};
  mutex allocating_;
  pool::block block_;
  bool charged_ = false;  // this and the next are guarded by the heap
  bool returning_ = false;
};

/// A runtime's pools, and the limits on device and pinned bytes. Thread-safe.
class heap {
 public:
  /// `on_relief` is called, with no lock of the heap held, whenever a waiting allocation may fare differently.
  heap(backend& device, const options& settings, std::function<void()> on_relief);

  /// The regions of one call. They are all on one side.
  using regions = std::span<region* const>;

  enum class outlook : std::uint8_t {
    fits,
    later,     ///< It fits once returning regions have gone.
    hopeless,  ///< It does not fit beside what handles keep.
  };

  struct forecast {
    outlook verdict;
    std::size_t needed;
    std::size_t slack;  ///< Returning bytes that could stay away, and it would still fit.
  };

  /// `more` is bytes on that side beyond those of the regions.
  [[nodiscard]] forecast consider(side which, regions wanted, std::size_t more = 0);

  struct headroom {
    std::size_t now;
    std::size_t later;  ///< Once returning regions have gone.
  };
  [[nodiscard]] headroom room(side which);

  /// Charges and allocates all that are missing, or none. Throws `out_of_memory` if the driver refuses even
  /// after `reclaim` and a trim.
  outlook provide(regions wanted, const std::function<void()>& reclaim);

  /// Why these do not fit, with the figures.
  [[nodiscard]] std::string shortage(side which, regions wanted, std::size_t more);

  [[nodiscard]] std::size_t limit(side which) const noexcept { return account_of(which).limit; }
  [[nodiscard]] memory_statistics statistics(side which);
  std::size_t trim();

 private:
  friend class region;

  struct account {
    std::size_t limit = 0;
    std::size_t used = 0;
    std::size_t returning = 0;  // part of `used`
    std::size_t peak = 0;
  };

  account& account_of(side which) noexcept { return accounts_[static_cast<std::size_t>(which)]; }
  [[nodiscard]] const account& account_of(side which) const noexcept {
    return accounts_[static_cast<std::size_t>(which)];
  }
  pool& pool_of(memory_kind kind) noexcept { return pools_[static_cast<std::size_t>(kind)]; }
  [[nodiscard]] forecast consider_locked(side which, regions wanted, std::size_t more) const
      TASUKI_REQUIRES(guard_);
  outlook charge(regions wanted);
  bool allocate(region& wanted, const std::function<void()>& reclaim);
  void refund(region& unused) noexcept;

  mutex guard_;
  std::array<account, 2> accounts_;
  std::array<pool, 3> pools_;
  std::function<void()> on_relief_;
};

}  // namespace tasuki::detail
