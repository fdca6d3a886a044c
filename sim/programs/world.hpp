#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "programs/call.hpp"
#include "programs/device.hpp"
#include "programs/model.hpp"
#include "programs/tenant.hpp"
#include "programs/verbs.hpp"

namespace sim {

/// Limits so small that a few calls reach them, drawn from the seed.
tasuki::options draw_options();
tasuki::placement draw_placement();
page_sizes draw_page_sizes();

struct setup {
  std::size_t buffers = 3;
  std::size_t cells = 2;  ///< In each buffer. With more than two, random calls mostly name slices.
  std::size_t words_per_cell = 2;
  std::size_t members = 0;                       ///< Of the pool, if there is to be one.
  std::optional<tasuki::placement> placement{};  ///< Of all those buffers. Otherwise each has a random one.
  std::size_t ordinary_bytes = 0;  ///< The most of the device that later buffers keep from evictable pages.
  std::vector<tasuki::group_options> groups{};
  page_sizes pages = draw_page_sizes();
  tasuki::options options = draw_options();
};

/// One runtime, its buffers, and the record of all calls. It needs no lock, since a thread loses its turn only
/// inside the library or in a pause.
class world {
 public:
  explicit world(const setup& asked = {});
  world(const world&) = delete;
  world& operator=(const world&) = delete;
  ~world();

  [[nodiscard]] tasuki::runtime& runtime() const noexcept { return *runtime_; }
  /// Those of the setup, which any thread may name.
  [[nodiscard]] std::size_t buffers() const noexcept { return common_buffers_; }
  [[nodiscard]] std::size_t cells() const noexcept { return cells_; }
  [[nodiscard]] bool is_sliced() const noexcept { return cells_ > 2; }
  [[nodiscard]] std::size_t members() const noexcept { return members_; }

  /// False if a job on the device names more evictable pages than the limit is sure to leave room for.
  [[nodiscard]] bool has_room_for(const call& plan) const;

  /// Gives the new buffer's number, or nothing if memory is short.
  std::optional<std::size_t> add_buffer(tasuki::placement where, std::size_t cells = all_cells);
  void drop_buffer(std::size_t number) { shared_.buffers.at(number) = {}; }

  /// Makes the call and its sequel, and gives its record.
  const call& perform(call plan);

  void request_stop();

  /// Fails unless so many calls, or waits for their jobs, have been refused as deadlocks.
  void expect_refusals(std::size_t count) const;

  /// Destroys the runtime, and holds all that has happened against the model.
  void finish();

  excuses so_far;
  device_controls device;

 private:
  void adapt(call& made) const;
  void follow_up(call& made);
  void await(call& made);
  void settle(call& made, std::error_code status) const;
  void check_at_rest();
  void check_members();
  void read_back();

  std::size_t common_buffers_;
  std::size_t cells_;
  std::size_t members_;
  std::size_t max_pending_jobs_;
  std::size_t page_bytes_;  // 0 unless the common buffers are all evictable
  std::size_t room_for_pages_;
  bool kind_signals_;
  std::unique_ptr<tasuki::runtime> runtime_;
  handles shared_;
  std::deque<tenant> tenants_;
  std::size_t buffers_made_ = 0;
  std::deque<call> calls_;
  const call* newest_job_ = nullptr;
  std::size_t deadlocks_refused_ = 0;
};

/// Holds threads until so many have come.
class meeting {
 public:
  explicit meeting(std::size_t count) noexcept : missing_(count) {}

  void arrive() noexcept;
  void wait() const noexcept;
  void arrive_and_wait() noexcept;

 private:
  std::size_t missing_;
};

/// Runs `run(index)` on so many threads, and joins them.
void on_threads(std::size_t count, const std::function<void(std::size_t)>& run);

}  // namespace sim
