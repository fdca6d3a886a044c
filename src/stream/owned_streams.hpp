#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "sync/system.hpp"

namespace tasuki::detail {

/// Which of a runtime's streams threads have made their own. It is apart from the streams so that a thread
/// which ends can give its own up without keeping the runtime alive, and so without ever calling the driver.
struct stream_owners {
  explicit stream_owners(std::size_t slots) : owned(slots) {}

  std::vector<atomic<bool>> owned;
  atomic<std::size_t> count{0};
  atomic<bool> expired{false};
};

/// One thread's streams, at most one of each runtime. Only that thread uses it.
class owned_streams {
 public:
  static constexpr std::size_t none = SIZE_MAX;

  [[nodiscard]] std::size_t slot_among(const stream_owners& owners) const noexcept {
    for (const entry& each : entries_) {
      if (each.owners.get() == &owners) return each.slot;
    }
    return none;
  }

  /// For a slot that the caller has marked and counted.
  void add(std::shared_ptr<stream_owners> owners, std::size_t slot) {
    std::erase_if(entries_, [](const entry& each) { return each.owners->expired.load(); });
    entries_.push_back({std::move(owners), slot});
  }

  void give_up() noexcept {
    for (const auto& [owners, slot] : entries_) {
      owners->owned[slot] = false;
      --owners->count;
    }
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
