#pragma once

#include <cstdint>
#include <functional>
#include <source_location>
#include <string>

#include "sched/scheduler.hpp"
#include "sched/tenant.hpp"

namespace tasuki::detail {

/// Those from `submit` on go through the work queue. A `batch` is no call, but is named like one.
enum class verb : std::uint8_t { launch, lease, lease_on, make_buffer, submit, on_host, lease_then, batch };

/// What was asked for. It never changes, so any thread may read it.
struct call_facts {
  verb kind;
  priority level;
  bool droppable = false;
  bool when_ready = false;
  bool in_place = false;
  bool lends_device_memory = false;
  bool may_wait = true;
  std::uint32_t id = 0;
  std::size_t thread_number = 0;
  const char* shown_as = nullptr;  ///< As in `call`.
  std::source_location where;
  std::string name;
  std::shared_ptr<tenant> group{};
  time_point created{};  ///< By the coarse clock, unless it has a group.
  time_point deadline = never;
  std::uintptr_t stalls_for = 0;

  [[nodiscard]] bool is_queued() const noexcept { return kind >= verb::submit; }
  [[nodiscard]] bool is_lease() const noexcept { return kind == verb::lease || kind == verb::lease_on; }
  /// Whether the call waits for as long as it takes.
  [[nodiscard]] bool is_patient() const noexcept { return may_wait && deadline == never; }
  [[nodiscard]] side runs_on() const noexcept {
    const bool on_device =
        kind == verb::launch || kind == verb::submit || kind == verb::batch || kind == verb::lease_on;
    return on_device ? side::device : side::host;
  }
  [[nodiscard]] side data_side() const noexcept { return lends_device_memory ? side::device : runs_on(); }
};

/// Jobs that share one body and one fence: a lone job, or a batch. Every submission is one.
class job_group : public runnable, public submission {
 public:
  [[nodiscard]] const call_facts& facts() const noexcept { return facts_; }

  /// It lives while the group is counted in its gate, or has a share of it.
  [[nodiscard]] scheduler& runtime() const noexcept { return runtime_; }

  /// For one that is on a stream. Stops and gives false as soon as `visit` does.
  virtual bool for_each_job(const std::function<bool(task&)>& visit) = 0;

  /// A job that was parked with this group has ended unrun.
  virtual void job_left() noexcept {}

 protected:
  template <class MakeFacts>
  job_group(scheduler& runtime, MakeFacts make) : runtime_(runtime), facts_(make()) {
    if (facts_.group) [[unlikely]]
      set_group(facts_.group->id);
  }
  ~job_group() override = default;

 private:
  scheduler& runtime_;
  const call_facts facts_;
};

/// Visits a stream's jobs in flight, oldest first, with their sequence numbers, until `visit` gives false.
inline void for_each_job(stream_slot& on, const std::function<bool(task&, std::uint64_t)>& visit) {
  on.for_each_submission([&](submission& each, std::uint64_t sequence) {
    return static_cast<job_group&>(each).for_each_job([&](task& job) { return visit(job, sequence); });
  });
}

}  // namespace tasuki::detail
