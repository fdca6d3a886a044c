#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <tasuki/tasuki.hpp>
#include <vector>

#include "backend/forwarding.hpp"

namespace tasuki::testing {

using detail::operation;

/// A runtime whose backend calls a test can count, delay and fail.
class spied_runtime {
 public:
  /// `adjust` can change what the device says of itself.
  explicit spied_runtime(const options& settings = {},
                         const std::function<void(detail::device_info&)>& adjust = {});

  runtime* operator->() noexcept { return &runtime_; }
  runtime& operator*() noexcept { return runtime_; }

  [[nodiscard]] std::size_t calls(operation of) const;
  /// Of memory, back to the driver.
  [[nodiscard]] std::size_t releases() const;
  [[nodiscard]] std::size_t most_copies_in_a_call() const;
  /// The profiler ranges begun so far.
  [[nodiscard]] std::vector<std::string> ranges() const;

  /// Whether the thread that polls for finished work has gone to sleep until further notice.
  [[nodiscard]] bool at_rest() const;
  /// How often other threads have woken that one.
  [[nodiscard]] std::size_t wake_ups() const;

  /// To make streams and events that the runtime knows nothing of.
  [[nodiscard]] detail::backend& device() const;

  /// Runs before each call from now on, on the calling thread. It may block, or throw `detail::failure`.
  void before_calls(std::function<void(operation)> hook);
  /// As if another process had the rest of the device.
  void map_at_most(std::size_t device_bytes);
  void fail_next(operation call, errc code = errc::job_failed);
  void fail_every(operation call, errc code);

 private:
  struct notes;
  class spy;

  std::shared_ptr<notes> notes_;
  runtime runtime_;
};

}  // namespace tasuki::testing
