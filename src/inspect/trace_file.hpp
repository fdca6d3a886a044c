#pragma once

#include <cstdint>
#include <iosfwd>
#include <source_location>
#include <string>
#include <vector>

#include "base/byte_range.hpp"
#include "sync/system.hpp"

namespace tasuki::detail::trace {

/// A stretch of one thread's or stream's time.
struct span {
  enum class kind : std::uint8_t { body, device, host, wait };
  struct buffer_use {
    std::uint64_t buffer;
    byte_range range;
    bool exclusive;
  };

  kind what;
  std::string row;  ///< This and the name are raw bytes.
  std::string name;
  std::source_location where;
  std::uint64_t call = 0;
  std::uint64_t runtime = 0;
  time_point begin;
  time_point end;
  std::vector<buffer_use> buffers{};
  std::vector<std::pair<std::uint64_t, std::uint64_t>> after{};  ///< Each a runtime and a call.
};

/// Writes the Trace Event Format that Perfetto opens. The arrows are worked out here, from the order in which
/// spans began on each buffer, so that recording needs nothing from the scheduler.
void write_json(std::ostream& out, std::vector<span> spans);

}  // namespace tasuki::detail::trace
