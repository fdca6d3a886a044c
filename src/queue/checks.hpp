#pragma once

// Tells the checking backend what bodies and leases use. All but `body_scope` are only for a runtime that
// checks.

#include <source_location>

#include "queue/engine.hpp"

namespace tasuki::detail::checks {

struct running_body {
  task* job = nullptr;
  stream_id stream = nullptr;
};

/// Lasts while a job's body runs, or with no lane its host function.
class body_scope {
 public:
  body_scope(task& job, const lane* on) : checking_(job.runtime->checker != nullptr) {
    if (checking_) [[unlikely]]
      begin(job, on);
  }
  body_scope(const body_scope&) = delete;
  body_scope& operator=(const body_scope&) = delete;
  ~body_scope() {
    if (checking_) [[unlikely]]
      end();
  }

 private:
  void begin(task& job, const lane* on);
  void end() noexcept;

  bool checking_;
  running_body before_;
};

/// Does nothing outside the body or host function of a job that is being checked.
void touch(const void* data, std::size_t bytes, bool writes, std::source_location where);

/// With no hold, the copies are for a whole batch.
void before_copies(const task& user, const hold* held);

void begin_host_turn(task& user);
void end_host_turn(task& user, const hold& held);

/// Where the user's code is to reach this memory.
view guarded(const task& user, const hold& held, view memory);

void look_for_reentrant_read(task& call);

}  // namespace tasuki::detail::checks
