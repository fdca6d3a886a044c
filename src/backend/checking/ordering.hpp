#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "backend/backend.hpp"
#include "base/vector_clock.hpp"
#include "sync/locks.hpp"

namespace tasuki::detail {

/// Who makes a use, in words.
using use_label = std::shared_ptr<const std::string>;

struct memory_use {
  const void* data;
  std::size_t bytes;
  bool writes;
  use_label who;
};

/// Finds conflicting uses of memory with no ordering between them, from backend calls alone. It knows nothing
/// of buffers, claims or marks, so that it cannot share a mistake with the code that it checks. Thread-safe.
///
/// Each stream and event has a vector clock: per stream, how many of its records are known to have happened.
/// The threads share one, which holds what any of them has seen finish, since they may order themselves by
/// means that cannot be seen from here. What a thread does with memory lasts from `open` to `close`, and
/// conflicts with whatever begins in between.
class ordering {
 public:
  using event_clock = std::shared_ptr<const vector_clock>;

  void record(event_id event, stream_id stream);
  /// Read it before the backend call, so that the checker never believes more than the device was told.
  [[nodiscard]] event_clock clock_of(event_id event);
  void follow(stream_id stream, const event_clock& event);
  void observe(const event_clock& event);
  /// As if an event were recorded now, for draining the stream.
  [[nodiscard]] event_clock clock_of(stream_id stream);

  void enqueue(stream_id stream, const memory_use& use);
  /// For uses that one launch makes side by side, which their stream does not order. They may conflict only
  /// under one key.
  void expect_apart(std::vector<std::pair<const void*, memory_use>> keyed);
  /// Uses under one key do not conflict with each other.
  void open(const void* key, const memory_use& use);
  void close(const void* key);

  /// Counts as a write by the host, and makes any later use a finding until the memory is forgotten.
  void free(const void* data, std::size_t bytes);
  void forget(const void* data, std::size_t bytes);

  /// Reports nothing more, because a lost device is let go of without waiting.
  void stop();

  /// Copies the label of whoever uses this byte, or used it last on the device. It allocates nothing.
  std::size_t copy_user_of(const void* address, std::span<char> into) noexcept;

 private:
  struct access {
    moment at;
    use_label who;
  };
  struct segment {
    std::uintptr_t end;
    std::optional<access> write{};
    std::vector<access> reads{};  // since the write, the latest of each stream
  };
  using shadow = std::map<std::uintptr_t, segment>;

  std::size_t index_of(stream_id stream);
  event_clock advance(stream_id stream);
  [[nodiscard]] std::string find_conflict(const vector_clock& known, const void* key,
                                          const memory_use& use) const;
  shadow::iterator cut_at(std::uintptr_t address);
  void replace(const void* data, std::size_t bytes, std::optional<access> write);
  void add_read(const memory_use& use, const access& read);
  template <class Change>
  void checked(Change change);

  mutex guard_;
  bool stopped_ = false;
  std::unordered_map<stream_id, std::size_t> indices_;
  std::vector<vector_clock> streams_;
  std::unordered_map<event_id, event_clock> events_;
  vector_clock host_;
  std::multimap<const void*, memory_use> open_;
  shadow shadow_;
};

}  // namespace tasuki::detail
