#pragma once

#include <cstdint>

#include "order/fence.hpp"
#include "sync/retry_line.hpp"

namespace tasuki::detail {

/// What can keep a task from its next step.
enum class wait_reason : std::uint8_t {
  none,
  room,         ///< The work queue is full.
  pending,      ///< Its group has all the jobs that it may have.
  flight,       ///< Its group has all the work on the device that it may have.
  memory,       ///< Bytes that dropped buffers have yet to give back.
  pages,        ///< Evictable pages that are held by work on the device, or being written back.
  claims,       ///< Earlier calls on its buffers.
  predecessor,  ///< A job from `.after` is not enqueued, or has not ended.
  device,       ///< Earlier work or a copy has not finished.
  full_stream,  ///< The stream that a launch belongs on is at its limit.
  no_stream,    ///< No stream can be borrowed.
  member,       ///< Every member of its pool serves another job.
  batch,        ///< A batched job is ready, and has not left with a batch.
  worker,       ///< A host job is ready, and no worker has taken it.
};

/// Why a task cannot go on, and where to wait for that to change.
struct obstacle {
  wait_reason reason = wait_reason::none;
  bool keeps_place = false;    ///< It has waited in `line` before.
  fence event{};               ///< For `device` and `full_stream`, and sometimes for `pages`.
  retry_line* line = nullptr;  ///< For `no_stream`.

  explicit operator bool() const noexcept { return reason != wait_reason::none; }
};

}  // namespace tasuki::detail
