#pragma once

#include <cstdint>
#include <memory>
#include <tasuki/detail/unique_function.hpp>

#include "base/failure.hpp"
#include "base/sync.hpp"

namespace tasuki::detail {

class engine;

/// Tells the application of failures that it can no longer ask about. Thread-safe.
class unseen_failures {
 public:
  using handler = unique_function<const error&>;

  explicit unseen_failures(engine& owner) noexcept : engine_(owner) {}

  void set_handler(handler replacement);

  /// Has a worker call the handler or print a line, and a shutdown waits for that. Once the runtime has stopped
  /// or the process is exiting, it prints here.
  void report(const failure_ptr& cause) noexcept;

  /// For `exit`: prints the reports that no worker has begun.
  static void print_undelivered() noexcept;

  /// Says how many lines the rate has held back since the last one.
  void print_left_out() noexcept;

 private:
  bool may_print() noexcept;

  engine& engine_;
  mutex guard_;
  std::shared_ptr<const handler> handler_;
  time_point paid_until_{};  // each line costs a second, and a few may be owed
  std::uint64_t left_out_ = 0;
};

}  // namespace tasuki::detail
