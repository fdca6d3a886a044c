#pragma once

// What the analysis is told about a program, and what it answers.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "race/byte_set.hpp"

namespace tasuki::race {

/// Of a stream, an event, a context or anything else that has an identity. It may be used again after its end.
using handle = std::uint64_t;

enum class stream_kind : std::uint8_t { legacy, blocking, non_blocking };

struct stream_facts {
  stream_kind kind = stream_kind::non_blocking;
  handle context = 0;
};

enum class work_kind : std::uint8_t {
  kernel,
  copy,
  fill,
  allocation,  ///< In stream order, as is `free`.
  free,
  value_wait,
  value_write,
  host_function,
  host_access,  ///< By a thread, and so on no stream.
};

/// Who did something, for a report.
struct origin {
  work_kind kind = work_kind::kernel;
  std::string name{};  ///< The kernel's, or the call's.
  std::string stream{};
  bool on_default_stream = false;
  int thread = 0;
  std::vector<std::uintptr_t> stack{};
};
using origin_ptr = std::shared_ptr<const origin>;

/// The bytes that a piece of work touches. *Flags* are those that it touches atomically: they do not conflict
/// with each other, and whoever reads one may have waited for whoever writes it.
struct footprint {
  byte_set reads{};
  byte_set writes{};
  byte_set flag_reads{};
  byte_set flag_writes{};
  /// Whether its flags are atomic for the host's threads too.
  bool system_scope = false;
  /// Whether it makes its writes visible to the host before it ends.
  bool fences_for_host = false;
};

enum class memory_kind : std::uint8_t { device, variable, pool, pinned, registered, managed };

struct allocation {
  byte_range bytes{};
  memory_kind kind = memory_kind::device;
  origin_ptr made_by{};  ///< For a variable, just its name.

  [[nodiscard]] bool is_on_host() const noexcept { return kind >= memory_kind::pinned; }
};

enum class finding_kind : std::uint8_t {
  streams,     ///< Two pieces of device work.
  host,        ///< A thread and device work.
  lifetime,    ///< A use, and the allocation or free of its memory.
  unnamed,     ///< A body and a buffer that its job does not name.
  read_only,   ///< A body writes what its job only reads.
  stray_work,  ///< A body's work that its job does not wait for.
};

struct finding {
  struct side {
    origin_ptr by{};
    bool writes = false;
  };

  finding_kind kind = finding_kind::streams;
  side first{};
  std::optional<side> second{};  ///< The later one. A finding about a body has none.
  std::string job{};
  std::string buffer{};
  allocation memory{};
  byte_range extent{};    ///< From the first byte in question to the last.
  std::size_t bytes = 0;  ///< How many of those are.
};

/// Why something was not checked.
enum class gap : std::uint8_t {
  no_footprint,
  partial_footprint,
  unfinished,
  undecided,
  unwatched,
  forgotten,
  flags,
  graph_order,
  shared_page,
  busy_page,
};
inline constexpr std::size_t gap_count = 10;

class listener {
 public:
  virtual void found(finding made) = 0;
  virtual void skipped(gap why) = 0;

  /// Until `unguard`, the analysis wants to hear of the host's writes to these bytes, and if the device writes
  /// them of its reads too. Guards may overlap.
  virtual void guard(byte_range bytes, bool device_writes) = 0;
  virtual void unguard(byte_range bytes, bool device_writes) = 0;

 protected:
  ~listener() = default;
};

}  // namespace tasuki::race
