#pragma once

#include <array>
#include <boost/intrusive/list.hpp>
#include <list>
#include <span>
#include <vector>

#include "backend/backend.hpp"
#include "memory/block_pool.hpp"
#include "sync/locks.hpp"

namespace tasuki::detail {

/// A pool on virtual memory. It reserves long runs of addresses and maps a page only while a block touches it,
/// or lately did. So any idle page can serve any request, and no driver call waits for the device.
///
/// Small blocks share pages of their own. Among large ones, each that lives long would keep a page or two.
class paged_pool final : public block_pool {
 public:
  paged_pool(backend& device, memory_kind kind, std::size_t page_bytes, driver_account& account) noexcept
      : device_(device), kind_(kind), page_bytes_(page_bytes), account_(account) {}
  ~paged_pool() override;

  pool_block allocate(std::size_t bytes) override { return allocate(bytes, false); }
  pool_block allocate_unbroken(std::size_t bytes) override { return allocate(bytes, true); }
  void free(const pool_block& freed) override;
  bool reserve(std::size_t bytes) override;
  std::size_t give_back_one(spare which) override;
  bool age() override;
  [[nodiscard]] waste wasted(std::size_t ignored_pages) const noexcept override;

 private:
  /// When an idle page goes back. Those of each kind go before those of the next.
  enum class tenure : std::uint8_t {
    movable,  ///< Also as soon as another is needed, if the pool has grown well beyond its peak of use.
    settled,  ///< It was moved once and then needed again, so a steady load would move it to and fro.
    reserve,
  };

  /// The pool's lock guards the members, and `mapped` changes only under both locks.
  struct page : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    std::byte* data = nullptr;
    mutex changing;  // held across the driver's call
    std::uint32_t blocks = 0;
    unsigned idle_since = 0;
    bool mapped = false;
    tenure kept = tenure::movable;
  };
  using page_list = boost::intrusive::list<page, boost::intrusive::constant_time_size<false>>;

  /// A run of addresses.
  using arena = std::vector<page>;

  [[nodiscard]] std::span<page> pages_of(const pool_block& used) const noexcept;
  page_list& idle(tenure of) noexcept TASUKI_REQUIRES(guard_) { return idle_[static_cast<std::size_t>(of)]; }
  pool_block allocate(std::size_t bytes, bool unbroken);
  pool_block find(std::size_t bytes, bool unbroken) TASUKI_REQUIRES(guard_);
  std::size_t hold(const pool_block& used) TASUKI_REQUIRES(guard_);
  void note_waste() noexcept TASUKI_REQUIRES(guard_);
  bool add_arena(std::size_t bytes);
  bool map(page& wanted);
  void move_an_idle_page();
  bool unmap(page& unwanted, tenure from_now_on);

  backend& device_;
  const memory_kind kind_;
  const std::size_t page_bytes_;
  driver_account& account_;
  atomic<std::size_t> stranded_{0};
  atomic<std::size_t> largest_hole_{0};

  mutex guard_;
  std::array<page_list, 3> idle_ TASUKI_GUARDED_BY(guard_);  // mapped and untouched, the oldest first
  std::list<arena> arenas_ TASUKI_GUARDED_BY(guard_);
  free_list large_ TASUKI_GUARDED_BY(guard_);
  free_list small_ TASUKI_GUARDED_BY(guard_);  // in pages that it has taken from `large_`
  unsigned round_ TASUKI_GUARDED_BY(guard_) = 0;
  std::size_t used_bytes_ TASUKI_GUARDED_BY(guard_) = 0;
  std::size_t peak_bytes_ TASUKI_GUARDED_BY(guard_) = 0;  // in this round
  std::size_t touched_pages_ TASUKI_GUARDED_BY(guard_) = 0;
  std::size_t mapped_pages_ TASUKI_GUARDED_BY(guard_) = 0;
};

}  // namespace tasuki::detail
