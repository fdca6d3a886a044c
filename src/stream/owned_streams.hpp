#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "sync/system.hpp"

namespace tasuki::detail {

class owned_streams;

/// Which of a runtime's streams threads have made their own. It is apart from the streams so that a thread
/// which ends can give its own up without keeping the runtime alive, and so without ever calling the driver.
struct stream_owners {
  explicit stream_owners(std::size_t slots) : owner(slots) {}

  /// It does nothing if that is no longer the owner.
  void disown(std::size_t slot, const owned_streams* thread) noexcept {
    if (thread != nullptr && owner[slot].compare_exchange_strong(thread, nullptr)) --count;
  }

  std::vector<atomic<const owned_streams*>> owner;
  atomic<std::size_t> count{0};
  atomic<bool> expired{false};
};

/// One thread's streams, at most one of each runtime. Only that thread uses it, but another may take a stream
/// away while that is idle.
class owned_streams {
 public:
  static constexpr std::size_t none = SIZE_MAX;

  [[nodiscard]] std::size_t slot_among(const stream_owners& owners) const noexcept {
    for (const entry& each : entries_) {
      if (each.owners.get() == &owners) return owners.owner[each.slot].load() == this ? each.slot : none;
    }
    return none;
  }

  /// For a slot that the caller has marked and counted.
  void add(std::shared_ptr<stream_owners> owners, std::size_t slot) {
    std::erase_if(entries_,
                  [&](const entry& each) { return each.owners == owners || each.owners->expired.load(); });
    entries_.push_back({std::move(owners), slot});
  }

  void give_up() noexcept {
    for (const auto& [owners, slot] : entries_) owners->disown(slot, this);
    entries_.clear();
  }

 private:
  struct entry {
    std::shared_ptr<stream_owners> owners;
    std::size_t slot;
  };

  std::vector<entry> entries_;
};

}  // namespace tasuki::detail
