#pragma once

#include <cstdint>

#include "base/range_map.hpp"
#include "race/events.hpp"

namespace tasuki::race {

/// Protects the pages of guarded bytes, so that the host's accesses trap. Not thread-safe.
class page_guard {
 public:
  static constexpr std::size_t page_bytes = 4096;
  /// So many accesses to one page are looked at, one by one, before it is left open until it is guarded anew.
  static constexpr std::uint32_t max_steps = 1100;

  /// False if some of it shares a page that must stay open.
  bool guard(byte_range bytes, bool device_writes);
  void unguard(byte_range bytes, bool device_writes);

  /// Keeps pages open, as for one instruction or for a system call.
  void hold(byte_range bytes);
  void release(byte_range bytes);

  [[nodiscard]] bool is_protected(std::size_t address) const;
  /// False once the page has had its steps.
  bool count_step(std::size_t address);
  /// Until it is guarded anew.
  void open(std::size_t address);
  /// Until `forget`.
  void exempt(byte_range bytes);
  void forget(byte_range bytes);
  void open_all();

  /// It grows whenever a page's protection changes.
  [[nodiscard]] std::uint64_t changes() const noexcept { return changes_; }

 private:
  struct state {
    std::uint32_t readers = 0;
    std::uint32_t writers = 0;
    std::uint32_t holds = 0;
    std::uint32_t steps = 0;
    bool exempt = false;

    [[nodiscard]] int protection() const noexcept;
    friend bool operator==(const state&, const state&) = default;
  };

  /// False if the system refused a protection.
  template <class Change>
  bool update(byte_range bytes, Change change);

  detail::range_map<state> pages_;
  std::uint64_t changes_ = 0;
};

}  // namespace tasuki::race
