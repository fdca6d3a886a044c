#pragma once

#include <sanitizer.h>

#include <optional>
#include <string_view>
#include <vector>

#include "agent/graphs.hpp"
#include "agent/work.hpp"

namespace tasuki::race {

/// A call of the driver's that this thread is in. The runtime's calls all come down to those.
struct call {
  std::string_view name{};  ///< Without its version and variant.
  bool per_thread = false;  ///< Whether a null stream is the per-thread one.
  std::string_view full_name{};
  const void* parameters = nullptr;
  CUcontext context = nullptr;

  // What has happened within it.
  std::optional<stream_ref> stream{};
  std::vector<work> enqueued{};
  std::optional<graph_launch> graph{};
  std::vector<CUstream> new_streams{};

  template <class Parameters>
  [[nodiscard]] const Parameters& given() const {
    return *static_cast<const Parameters*>(parameters);
  }
  [[nodiscard]] stream_ref named(CUstream native) const { return stream_named(native, per_thread); }

  void enqueue(work next, stream_ref on);
  /// As if the host had synchronised with the device.
  static void wait_for_device();
};

/// What a call means beyond the Sanitizer API's own callbacks.
struct call_rule {
  std::string_view name;
  void (*before)(call&) = nullptr;
  void (*after_success)(call&) = nullptr;
};

/// Null if there is none.
const call_rule* rule_for(std::string_view name);

void enter(call& made, const call_rule* rule);
void leave(call& made, const call_rule* rule, bool succeeded);

}  // namespace tasuki::race
