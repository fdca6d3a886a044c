#pragma once

#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "agent/host_ranges.hpp"
#include "agent/pages.hpp"
#include "channel.hpp"
#include "race/analysis.hpp"

namespace tasuki::race {

/// All that the tool knows about this process. Reach it through a `monitor::turn`.
///
/// Signal handlers take its lock, and so do the driver's callbacks, under the driver's own locks. So whoever
/// holds it must not call the driver or the dynamic loader, nor touch the program's memory.
class monitor final : listener {
 public:
  /// Holds the lock, with signals blocked, and writes out what was found once it has let go.
  class turn {
   public:
    turn();
    turn(const turn&) = delete;
    turn& operator=(const turn&) = delete;
    ~turn();

    monitor* operator->() const noexcept { return &of_; }

   private:
    monitor& of_;
  };

  /// False if the process does not run under tasuki-race.
  static bool start();
  /// Whether this thread may take a turn. It may not before `start`, in a child that was forked after CUDA's
  /// start, or within a turn.
  [[nodiscard]] static bool is_open() noexcept;
  /// Whether this is a child of `vfork`, which shares its parent's memory.
  [[nodiscard]] static bool is_borrowed() noexcept;
  static channel::counters& counters() noexcept;
  static void count(gap why) noexcept { ++counters().gaps[static_cast<std::size_t>(why)]; }

  static inline constinit host_ranges host_memory{};

  analysis checker{*this};
  page_guard pages;
  std::set<handle> foreign_events;  ///< Those that other processes record.
  bool uses_cuda = false;

 private:
  void lock();
  void unlock();

  monitor(std::string findings_path, channel::counters& shared)
      : findings_path_(std::move(findings_path)), counters_(shared) {}

  void found(finding made) override;
  void skipped(gap why) override { count(why); }
  void guard(byte_range bytes, bool device_writes) override;
  void unguard(byte_range bytes, bool device_writes) override { pages.unguard(bytes, device_writes); }

  const std::string findings_path_;
  channel::counters& counters_;
  std::mutex guard_;
  std::size_t suspects_counted_ = 0;
  std::set<std::size_t> reported_;  // hashes
  std::vector<finding> unwritten_;
};

/// Of a call that this thread is in.
std::shared_ptr<origin> origin_here(work_kind kind, std::string name);

}  // namespace tasuki::race
