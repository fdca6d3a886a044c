#pragma once

#include <memory>
#include <string>
#include <vector>

#include "inspect/memory_review.hpp"
#include "sched/scheduler.hpp"
#include "stream/completion.hpp"

namespace tasuki::detail {

class checking_backend;

/// One runtime: the scheduler, with the layers above it wired in. Its threads and idle memory go with the
/// `runtime` object, and the rest with the last buffer or job.
class engine final : public scheduler, completion::listener {
 public:
  /// Checks the options, makes the streams and starts the threads. `device` replaces the backend that the
  /// options name. Throws `failure`.
  static std::shared_ptr<engine> start(const options& settings, std::unique_ptr<backend> device = nullptr);

  static engine& of(const tracked_buffer& buffer) noexcept { return static_cast<engine&>(*buffer.owner); }

  ~engine();

  /// Call when the gate has stopped.
  void stop();

  /// The bytes of a buffer that is to be made or adopted. Throws `failure` if there can be no such buffer.
  [[nodiscard]] std::size_t checked_size(std::size_t count, std::size_t element_size, const std::string& name,
                                         placement kind) const;

  /// It has no reference yet.
  [[nodiscard]] tracked_buffer* make_buffer(buffer_description described);

  void add_loss_handler(unique_function<const health_report&> handler);

  checking_backend* const checker;  ///< The same object as `device`, or null unless checking.
  completion completer{*device, health, streams, *this};

 private:
  engine(const options& checked, std::unique_ptr<backend> backend_to_use);

  bool check_for_deadlock(const wait& in) override;
  void end_deadlock_watch() noexcept override;
  void watch_memory_waits() override { review_.look_soon(); }
  void on_first_call() override;
  std::vector<std::string> give_up_device() override;
  void announce_loss() override;
  completion::urgency need_for_ends() override;
  void deal_with_loss() override;
  void post_loss_handlers();

  memory_review review_{*this};
  mutex handlers_guard_;
  std::vector<unique_function<const health_report&>> loss_handlers_ TASUKI_GUARDED_BY(handlers_guard_);
};

}  // namespace tasuki::detail
