#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "race/events.hpp"

namespace tasuki::race {

/// One run of a body of the library's.
struct body {
  handle runtime = 0;
  std::string job;
  byte_set named;
  byte_set writable;
};

/// The library's buffers, against which a body's work is held. Other memory is the body's own affair: a
/// library's workspace, say, or a variable that a token guards. Not thread-safe.
class buffer_map {
 public:
  void add(handle runtime, handle buffer, byte_range bytes, std::string description, std::uint64_t now);
  void remove(handle buffer);

  /// For work that began at that step of the host. It is `stray` if its job ended without waiting for it. The
  /// findings lack their origin and allocation.
  [[nodiscard]] std::vector<finding> check(const body& in, const footprint& touched, std::uint64_t begun,
                                           bool stray) const;

 private:
  struct entry {
    byte_range bytes;
    handle runtime;
    handle buffer;
    std::string description;
    std::uint64_t born;
  };

  std::map<std::size_t, entry> by_begin_;
  std::unordered_map<handle, std::size_t> begins_;
};

}  // namespace tasuki::race
