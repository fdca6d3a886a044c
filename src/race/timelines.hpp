#pragma once

#include <unordered_map>
#include <vector>

#include "base/vector_clock.hpp"
#include "race/events.hpp"

namespace tasuki::race {

using detail::moment;
using detail::vector_clock;

/// CUDA's rules of order, as vector clocks over the host and the streams. Not thread-safe.
///
/// All threads are one timeline, since they may order themselves by means that no tool sees. So what one has
/// waited for is finished for all.
class timelines {
 public:
  static constexpr std::size_t host = 0;
  static constexpr handle all_contexts = 0;
  /// Beyond so many, a destroyed stream counts as waited for, so that its timeline can be used again.
  static constexpr std::size_t max_timelines = 1024;

  [[nodiscard]] bool knows(handle stream) const { return indices_.contains(stream); }
  /// False if another stream's work had to be counted as finished.
  bool add_stream(handle stream, stream_facts facts);
  void end_stream(handle stream);

  /// A step of the host, or of a stream. The clock that follows includes it.
  moment step();
  moment step(handle stream);
  [[nodiscard]] const vector_clock& clock_of(std::size_t index) const { return all_[index].clock; }
  /// What new work on the stream would follow.
  [[nodiscard]] vector_clock ahead_of(handle stream) const;
  /// All the work on the context's streams so far.
  [[nodiscard]] vector_clock all_of(handle context) const;

  void record(handle event, handle stream);
  /// An event that was never recorded has happened.
  void wait(handle stream, handle event);
  void host_waits(handle event);
  void host_waits(const vector_clock& for_this) { all_[host].clock.join(for_this); }
  void end_event(handle event) { events_.erase(event); }

  /// These add to an event, and change no stream. A thread marks what it is about to wait for, so that work
  /// which others enqueue meanwhile does not count.
  void mark_stream(handle event, handle stream) { events_[event].join(ahead_of(stream)); }
  void mark_context(handle event, handle context) { events_[event].join(all_of(context)); }
  void mark_event(handle event, handle other);

  /// For an order that is learnt late: whatever comes after `later` comes after `earlier` too.
  void link(moment later, const vector_clock& earlier);

 private:
  struct timeline {
    vector_clock clock;
    stream_facts facts;
    bool ended = false;
  };

  void add_predecessors(std::size_t index, vector_clock& into) const;
  std::size_t enter(handle stream);

  std::vector<timeline> all_ = std::vector<timeline>(1);
  std::unordered_map<handle, std::size_t> indices_;
  std::unordered_map<handle, vector_clock> events_;
};

}  // namespace tasuki::race
