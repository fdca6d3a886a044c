#pragma once

#include "queue/task.hpp"

namespace tasuki::detail {

/// What keeps a task from its next step, and where to wait for it to go.
struct obstacle {
  using kind = obstacle_kind;

  kind what = kind::none;
  mark event{};                ///< For `device` and `full_lane`.
  task_ptr job{};              ///< For `predecessor`.
  stall_line* line = nullptr;  ///< For `no_lane`.
  bool keeps_place = false;    ///< It has waited in `line` before.

  explicit operator bool() const noexcept { return what != kind::none; }
};

}  // namespace tasuki::detail
