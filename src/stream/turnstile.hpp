#pragma once

#include <chrono>
#include <cstdint>

#include "sync/polling.hpp"

namespace tasuki::detail {

/// Lets threads through a few at a time, in the order that they came. The driver's own lock is unfair: with
/// more threads than cores, some pass it again and again while others wait for milliseconds. A crowd that
/// queues here instead keeps the rate and loses that tail. It is no lock, since a thread that has waited long
/// enough goes through anyway.
class alignas(cache_line) turnstile {
 public:
  explicit turnstile(std::uint64_t width) noexcept : admitted_(width) {}

  void enter(std::chrono::microseconds patience, time_point deadline) noexcept {
    const std::uint64_t ticket = tickets_++;
    const auto may_pass = [&] { return ticket < admitted_.load(); };
    if (!may_pass()) spin_until(std::min(deadline, clock::now() + patience), may_pass);
  }
  void leave() noexcept { ++admitted_; }

 private:
  atomic<std::uint64_t> tickets_{0};
  atomic<std::uint64_t> admitted_;
};

}  // namespace tasuki::detail
