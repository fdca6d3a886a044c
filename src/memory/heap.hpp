#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <tasuki/options.hpp>
#include <tasuki/statistics.hpp>

#include "backend/backend.hpp"
#include "memory/spare_return.hpp"

namespace tasuki::detail {

class heap;

/// Memory that may be needed: one copy of a buffer, or a staging area. It is first charged to its side's limit,
/// then allocated, and both last until it is destroyed. Thread-safe.
class region {
 public:
  /// Pinned memory that bodies reach must be `unbroken`, because CUDA refuses a fill that crosses from one of
  /// the host's mappings to the next.
  region(heap& owner, memory_kind kind, std::size_t bytes, bool unbroken = false) noexcept;
  region(const region&) = delete;
  region& operator=(const region&) = delete;
  ~region();

  /// Makes a region of zero bytes stand for memory that is not from a pool.
  void point_at(std::byte* foreign) noexcept { data_ = foreign; }

  /// Null until allocated, and for zero bytes.
  [[nodiscard]] std::byte* data() const noexcept { return data_.load(); }
  [[nodiscard]] bool missing() const noexcept { return bytes_ != 0 && data() == nullptr; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  [[nodiscard]] side charged_to() const noexcept { return side_of(kind_); }

  /// Says that no handle keeps it any more, so that it comes back when its jobs and leases end, and an
  /// allocation may wait for that.
  void set_returning() noexcept;
  /// Takes that back.
  void set_kept();

 private:
  friend class heap;

  heap& owner_;
  memory_kind kind_;
  bool unbroken_;
  std::size_t bytes_;
  atomic<std::byte*> data_{nullptr};
  mutex allocating_;
  pool_block block_;
  bool charged_ = false;  // this and the next two are guarded by the heap
  bool returning_ = false;
  bool has_passed_ = false;  // a waiter
};

/// A runtime's pools, and the limits on device and pinned bytes. Thread-safe.
///
/// Regions come first. The pages of evictable buffers have the device bytes that regions leave, and must make
/// way when those need more. So whether a region can ever fit never depends on them.
class heap {
 public:
  struct listener {
    /// Called, with no lock of the heap held, whenever a waiting allocation may fare differently.
    std::function<void()> on_relief;
    /// Whether the device has no work of ours.
    std::function<bool()> is_quiet;
  };

  heap(backend& device, const options& settings, timer& chores, listener told);

  /// The regions of one call. They are all on one side.
  using regions = std::span<region* const>;

  enum class outlook : std::uint8_t {
    fits,
    crowded,   ///< It fits once evictable pages have made way. Only `provide` says so.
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
  /// after `reclaim` and a trim, and no evictable page is left.
  ///
  /// `passed` is the need of a waiter that this call goes before. It says `later` unless that will still fit,
  /// even if nothing that has gone before a waiter comes back. So any number of them cannot starve it.
  outlook provide(regions wanted, const std::function<void()>& reclaim, std::size_t passed = 0);

  /// Why these do not fit, with the figures.
  [[nodiscard]] std::string shortage(side which, regions wanted, std::size_t more);

  [[nodiscard]] std::size_t limit(side which) const noexcept { return account_of(which).limit; }
  [[nodiscard]] memory_statistics statistics(side which);
  std::size_t trim();

  // For evictable buffers.

  /// 0 if the driver has no virtual memory.
  [[nodiscard]] std::size_t page_bytes() const noexcept { return page_bytes_; }

  /// Addresses for that many bytes, which last as long as the pointer. Throws `out_of_memory`.
  [[nodiscard]] std::shared_ptr<std::byte> reserve_addresses(std::size_t bytes);

  /// How many bytes of pages must go before that many more device bytes can be used.
  [[nodiscard]] std::size_t crowding(std::size_t more);

  /// False if that is past the limit.
  [[nodiscard]] bool charge_pages(std::size_t bytes);
  void refund_pages(std::size_t bytes) noexcept;

  /// For pages that are charged. False if the driver refuses.
  [[nodiscard]] bool map_pages(std::byte* at, std::size_t bytes);
  /// Refunds them too.
  void unmap_pages(std::byte* at, std::size_t bytes) noexcept;

  // These two are for when the driver has refused that many bytes that are charged.

  /// For a while `crowding` leaves room for whoever else has the device's memory. False if no page could go.
  bool make_way_for_others(std::size_t refused);
  [[nodiscard]] failure refusal(side which, std::size_t bytes);

  // For graphs.

  /// Counts device memory that the driver takes for a graph, as long as the pointer lasts. Throws
  /// `out_of_memory` at the limit, since a body cannot wait.
  [[nodiscard]] std::shared_ptr<void> charge_graph(std::size_t bytes);

 private:
  friend class region;

  struct account {
    explicit account(std::size_t most) noexcept : limit(most), driver(most) {}

    const std::size_t limit;
    driver_account driver;
    // Guarded by the heap.
    std::size_t used = 0;
    std::size_t returning = 0;  // part of `used`
    std::size_t passing = 0;    // part of `returning`
    std::size_t evictable = 0;  // not part of `used`
    std::size_t peak = 0;       // of both

    void add_returning(const region& charged) noexcept {
      returning += charged.bytes_;
      passing += charged.has_passed_ ? charged.bytes_ : 0;
    }
    void remove_returning(const region& charged) noexcept {
      returning -= charged.bytes_;
      passing -= charged.has_passed_ ? charged.bytes_ : 0;
    }
    void note_peak() noexcept { peak = std::max(peak, used + evictable); }
  };

  account& account_of(side which) noexcept { return accounts_[static_cast<std::size_t>(which)]; }
  [[nodiscard]] const account& account_of(side which) const noexcept {
    return accounts_[static_cast<std::size_t>(which)];
  }
  [[nodiscard]] block_pool& pool_of(memory_kind kind) const noexcept {
    return *pools_[static_cast<std::size_t>(kind)];
  }

  [[nodiscard]] bool needs_own_mapping(bool unbroken, std::size_t bytes) const noexcept {
    return unbroken && pinned_page_bytes_ != 0 && bytes > pinned_page_bytes_;
  }
  [[nodiscard]] block_pool& pool_of(const region& wanted) const noexcept {
    return needs_own_mapping(wanted.unbroken_, wanted.bytes_) ? *pools_.back() : pool_of(wanted.kind_);
  }

  [[nodiscard]] block_pool::waste waste_of(side which) const noexcept;
  [[nodiscard]] std::size_t unused(side which) const noexcept TASUKI_REQUIRES(guard_);
  [[nodiscard]] headroom room_locked(side which) const noexcept TASUKI_REQUIRES(guard_);
  [[nodiscard]] std::size_t crowding_locked(std::size_t more) const noexcept TASUKI_REQUIRES(guard_);
  [[nodiscard]] forecast consider_locked(side which, regions wanted, std::size_t more) const
      TASUKI_REQUIRES(guard_);
  outlook charge(regions wanted, std::size_t passed);
  bool allocate(region& wanted, const std::function<void()>& reclaim);
  void free(region& unused) noexcept;
  void refund(region& unused) noexcept;
  bool trim_graphs();

  backend& device_;
  const listener told_;
  const std::size_t page_bytes_;
  const std::size_t pinned_page_bytes_;
  mutex guard_;
  std::array<account, 2> accounts_;
  std::array<std::unique_ptr<block_pool>, 4> pools_;  // by kind, and last for those with a mapping of their own
  spare_return spares_;
  atomic<std::size_t> graph_trims_due_{0};

  // What the device side may use since the driver last refused, and until when.
  std::size_t obtainable_ TASUKI_GUARDED_BY(guard_) = 0;
  time_point refusal_holds_until_ TASUKI_GUARDED_BY(guard_);
};

}  // namespace tasuki::detail
