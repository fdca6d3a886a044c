#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "sync/event_count.hpp"
#include "sync/locks.hpp"
#include "sync/process.hpp"

namespace tasuki::detail {

/// What the streams of one CPU "device" share: a fault in one ends them all, as on a GPU.
class cpu_fault {
 public:
  void raise(const std::string& reason);
  [[nodiscard]] bool raised() const noexcept { return raised_.load(); }

  /// Throws `device_lost` if there has been a fault.
  void report() const;

  /// Skips all work from now on. A GPU kills its kernels at a fault and a thread cannot be killed, so work that
  /// is running gets a moment to end before its owners let go of its data.
  void halt() noexcept;

  atomic<int> running{0};

 private:
  mutex guard_;
  atomic<bool> raised_{false};
  std::string reason_;  // written once, before `raised_`
};

/// Runs operations in order on a thread of its own, which starts with the first one.
class cpu_stream {
 public:
  explicit cpu_stream(cpu_fault& fault) noexcept : fault_(fault) {}
  cpu_stream(const cpu_stream&) = delete;
  cpu_stream& operator=(const cpu_stream&) = delete;
  ~cpu_stream() { stop(); }

  /// After a fault operations are skipped. One that throws is a fault.
  void enqueue(std::function<void()> operation);
  void enqueue_loop(std::size_t count, std::function<void(std::size_t, std::size_t)> part);
  void enqueue_wait(cpu_stream& other, std::uint64_t operations);

  using operation_list = std::vector<std::function<void()>>;
  /// While this is set, operations go there instead. Only the thread that has the stream to itself may use it.
  operation_list* capturing = nullptr;

  [[nodiscard]] std::uint64_t enqueued() const noexcept { return enqueued_.load(); }
  [[nodiscard]] std::uint64_t completed() const noexcept { return completed_.load(); }
  void wait_for(std::uint64_t operations);

  /// Runs what is queued, then ends the thread.
  void stop() noexcept;

 private:
  struct step {
    std::function<void()> operation;
    bool only_waits;
  };

  void push(step next);
  void serve();
  void execute(const step& next);

  cpu_fault& fault_;
  mutex guard_;
  std::deque<step> steps_;
  atomic<std::uint64_t> enqueued_{0};
  atomic<std::uint64_t> completed_{0};
  atomic<bool> stopping_{false};
  event_count work_;
  event_count progress_;
  service_thread thread_;
};

}  // namespace tasuki::detail
