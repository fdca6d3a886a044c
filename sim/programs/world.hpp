#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "programs/call.hpp"
#include "programs/device.hpp"
#include "programs/model.hpp"
#include "programs/verbs.hpp"

namespace sim {

/// Limits so small that a few calls reach them, drawn from the seed.
tasuki::options draw_options();
tasuki::placement draw_placement();

struct setup {
  std::size_t buffers = 3;
  std::size_t words_per_cell = 2;
  tasuki::options options = draw_options();
};

/// One runtime, its buffers, and the record of all calls. It needs no lock, since a thread loses its turn only
/// inside the library or in a pause.
class world {
 public:
  explicit world(const setup& asked = {});
  world(const world&) = delete;
  world& operator=(const world&) = delete;
  ~world();

  [[nodiscard]] tasuki::runtime& runtime() const noexcept { return *runtime_; }
  [[nodiscard]] std::size_t buffers() const noexcept { return buffers_made_; }

  /// Gives the new buffer's number, or nothing if memory is short.
  std::optional<std::size_t> add_buffer(tasuki::placement where);
  void drop_buffer(std::size_t number) { shared_.buffers.at(number) = {}; }

  /// Makes the call and its sequel, and gives its record.
  const call& perform(call plan);

  void request_stop();

  /// Of calls, and of waits for their jobs.
  [[nodiscard]] std::size_t deadlocks_refused() const noexcept { return deadlocks_refused_; }

  /// Destroys the runtime, and holds all that has happened against the model.
  void finish();

  excuses so_far;
  device_controls device;

 private:
  void adapt(call& made) const;
  void follow_up(call& made);
  void await(call& made);
  void settle(call& made, std::error_code status) const;
  void check_at_rest();
  void read_back();

  bool kind_signals_;
  std::unique_ptr<tasuki::runtime> runtime_;
  handles shared_;
  std::size_t buffers_made_ = 0;
  std::deque<call> calls_;
  const call* newest_job_ = nullptr;
  std::size_t deadlocks_refused_ = 0;
};

/// Runs `run(index)` on so many threads, and joins them.
void on_threads(std::size_t count, const std::function<void(std::size_t)>& run);

}  // namespace sim
