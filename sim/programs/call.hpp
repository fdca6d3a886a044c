#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <tasuki/error.hpp>
#include <tasuki/job.hpp>
#include <vector>

#include "machine/scheduler.hpp"

namespace sim {

using word = std::uint32_t;

/// A buffer is a few cells, so that an access can name a slice. A cell's words stand for one value.
inline constexpr std::size_t max_cells = 6;
inline constexpr std::size_t all_cells = SIZE_MAX;
inline constexpr std::size_t max_buffers = 12;

enum class mode : std::uint8_t { read, write, overwrite };

struct access {
  std::size_t buffer = 0;
  mode how = mode::read;
  std::size_t first_cell = 0;
  std::size_t cells = all_cells;  ///< `world::perform` puts the buffer's size for `all_cells`.
};

/// For accesses that have their real sizes.
constexpr bool overlap(const access& a, const access& b) noexcept {
  return a.buffer == b.buffer &&
         std::max(a.first_cell, b.first_cell) < std::min(a.first_cell + a.cells, b.first_cell + b.cells);
}
constexpr bool conflict(const access& a, const access& b) noexcept {
  return overlap(a, b) && (a.how != mode::read || b.how != mode::read);
}

enum class verb : std::uint8_t {
  launch,
  launch_on,
  launch_graph,
  launch_batched,
  submit,
  submit_graph,
  submit_batched,
  prefetch,
  on_host,
  lease_then,
  lease,
  copy_from,
  copy_to,
  clear_error,
  lease_on,
};

constexpr bool is_launch(verb what) noexcept { return what <= verb::launch_batched; }
constexpr bool is_queued(verb what) noexcept { return what >= verb::submit && what <= verb::lease_then; }
constexpr bool is_on_host(verb what) noexcept { return what >= verb::on_host && what <= verb::copy_to; }
constexpr bool is_copy(verb what) noexcept { return what == verb::copy_from || what == verb::copy_to; }
constexpr bool is_graph(verb what) noexcept { return what == verb::launch_graph || what == verb::submit_graph; }
constexpr bool is_batched(verb what) noexcept {
  return what == verb::launch_batched || what == verb::submit_batched;
}
constexpr bool leaves_digest(verb what) noexcept {
  return !is_graph(what) && what != verb::prefetch && what != verb::clear_error;
}
constexpr bool can_use_pool(verb what) noexcept {
  return what == verb::launch || what == verb::submit || what == verb::on_host;
}

/// What the caller does with the job that it gets.
enum class sequel : std::uint8_t { keep, forget, wait, wait_briefly, then, cancel };

class tenant;

/// One call of the library: first what is asked, and then what came of it.
struct call {
  verb what = verb::launch;
  /// In the order of `mode`. A graph takes one read and one write, and so does a batch unless it is `paged`.
  std::vector<access> accesses{};
  word salt = 0;  ///< The work writes a digest of this and of all that it has read.
  nanoseconds work_time{};
  std::function<void()> meanwhile{};  ///< Runs in the middle of the work.
  /// For a lease: runs after the work, when the leases of all accesses but the last have ended.
  std::function<void()> afterwards{};
  std::optional<nanoseconds> limit{};
  bool tries = false;
  bool throws = false;
  bool paged = false;        ///< A batched job that names run-time ranges of buffers, to read and to write.
  bool pooled = false;       ///< Takes a member of the world's pool.
  bool throws_late = false;  ///< A pooled body that `throws` first enqueues work on its member.
  bool follows = false;      ///< Runs `.after` the newest job of any thread.
  bool stoppable = false;
  bool droppable = false;
  bool urgent = false;
  bool when_ready = false;
  std::size_t group = SIZE_MAX;  ///< Among the world's. Any higher number is no group.
  sequel next = sequel::keep;

  std::size_t number = 0;
  thread_id caller = 0;
  moment began_at{};
  /// The calls that had begun by its return. Any other took its place in the order after this one.
  std::size_t calls_by_return = SIZE_MAX;
  const call* after = nullptr;
  tenant* member_of = nullptr;
  // These three are the tenant's.
  std::optional<std::size_t> flight{};
  std::size_t returned_at = 0;
  std::size_t work_ended_at = 0;
  bool may_not_fit = false;  ///< It names more evictable pages than are sure to have room.
  tasuki::job job{};
  bool got_job = false;
  bool cancelled = false;  ///< `cancel` gave true.
  bool entered = false;    ///< Its body has begun. A graph's may never, and a batch's counts from its work.
  std::optional<word> digest{};  ///< Set when its work has ended, if its verb `leaves_digest`.
  std::size_t callbacks = 0;
  std::optional<tasuki::errc> outcome{};  ///< `errc{}` for success.
};

std::string describe(const call& made);

}  // namespace sim
