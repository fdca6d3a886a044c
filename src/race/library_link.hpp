#pragma once

#include <cstddef>

namespace tasuki::race {

struct named_bytes {
  const void* data;
  std::size_t bytes;
  bool writes;
};

/// What the library tells tasuki-race, if that is preloaded. The two may come from different builds, so a
/// change here needs a new `symbol`.
struct library_link {
  static constexpr const char* symbol = "tasuki_race_link_1";

  /// It may be told of one buffer many times.
  void (*buffer_made)(const void* runtime, const void* buffer, const void* data, std::size_t bytes,
                      const char* description);
  /// Also for buffers that it has not heard of.
  void (*buffer_ends)(const void* buffer);

  /// Around a body, on its thread. The job ends with what `stream` has been told to wait for by then.
  void (*body_begins)(const void* runtime, const char* description, const named_bytes* named,
                      std::size_t count);
  void (*body_ended)(void* stream);
};

}  // namespace tasuki::race
