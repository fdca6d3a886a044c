#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "memory/storage.hpp"

namespace tasuki::detail {

/// Copies to one side, of any number of buffers, that take few driver calls. A storage counts a range as
/// current once it is listed, so nobody else may look at that range until it has been sent or taken back.
class copy_group {
 public:
  explicit copy_group(side destination) noexcept : destination_(destination) {}

  /// The copies that have not been sent. Each must be given to `take_back`, with its storage locked.
  [[nodiscard]] const copy_list& unsent() const noexcept { return parts_; }
  static void take_back(const copied_range& part) {
    part.data->written(part.range, opposite(part.destination));
  }

  /// For a `copy_channel`.
  copy_list* list() noexcept { return &parts_; }

  void send(const copy_channel& channel) {
    if (parts_.empty()) return;
    std::vector<copy_order> copies;
    copies.reserve(parts_.size());
    std::size_t bytes = 0;
    for (const auto& [data, range, to] : parts_) {
      copies.push_back({data->home(destination_).data() + range.begin,
                        data->home(opposite(destination_)).data() + range.begin, range.size()});
      bytes += range.size();
    }
    for (std::span rest(copies); !rest.empty(); rest = rest.subspan(std::min(rest.size(), max_per_call)))
      channel.device.copy_all(channel.stream, rest.first(std::min(rest.size(), max_per_call)), destination_);
    channel.count(destination_, parts_.size(), bytes);
    parts_.clear();
  }

 private:
  /// Drivers have failed on calls with many thousands.
  static constexpr std::size_t max_per_call = 1024;

  side destination_;
  copy_list parts_;
};

}  // namespace tasuki::detail
