#include "inspect/race_tool.hpp"

#include <dlfcn.h>

#include "race/library_link.hpp"
#include "sched/describe.hpp"
#include "sched/scheduler.hpp"
#include "sched/task.hpp"

namespace tasuki::detail {
namespace {

class race_observer final : public observer {
 public:
  explicit race_observer(const race::library_link& tool) noexcept : tool_(tool) {}

  void buffer_made(tracked_buffer& made) override {
    tool_.buffer_made(this, &made, made.data.home(side::device).data(), made.data.bytes(),
                      describe(made).c_str());
  }

  void buffer_ends(const tracked_buffer& ending) override { tool_.buffer_ends(&ending); }

  void body_begins(job_group& group, task_span jobs, const stream_slot* on) override {
    if (on == nullptr) return;
    std::vector<race::named_bytes> named;
    for (const task_ptr& job : jobs) {
      for (const buffer_claim& held : job->claims()) {
        // A mirrored buffer has no memory on the device until its first job.
        if (!held.buffer->device_only) buffer_made(*held.buffer);
        for (const buffer_access& used : held.accesses) {
          const view memory = at_home(held, used, side::device);
          if (memory.data != nullptr) named.push_back({memory.data, memory.bytes, used.writes()});
        }
      }
    }
    tool_.body_begins(this, describe(group).c_str(), named.data(), named.size());
  }

  void body_ended(job_group& /*group*/, task_span /*jobs*/, const stream_slot* on) override {
    if (on != nullptr) tool_.body_ended(on->stream());
  }

 private:
  const race::library_link& tool_;
};

}  // namespace

std::unique_ptr<observer> race_tool_observer() {
  const auto* const tool =
      static_cast<const race::library_link*>(dlsym(RTLD_DEFAULT, race::library_link::symbol));
  return tool != nullptr ? std::make_unique<race_observer>(*tool) : nullptr;
}

}  // namespace tasuki::detail
