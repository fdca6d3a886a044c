#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tasuki/detail/borrowed_body.hpp>
#include <tasuki/options.hpp>
#include <tasuki/stream.hpp>

#include "base/failure.hpp"

namespace tasuki::detail {

enum class memory_kind : std::uint8_t { device, pinned, managed };
enum class side : std::uint8_t { host, device };

inline side side_of(memory_kind kind) noexcept {
  return kind == memory_kind::pinned ? side::host : side::device;
}
inline side opposite(side where) noexcept { return where == side::host ? side::device : side::host; }

// Opaque handles. The backend owns its streams and events, and they live as long as it does.
using stream_id = struct stream_tag*;
using event_id = struct event_tag*;

struct device_info {
  backend_kind kind = backend_kind::cpu;
  std::string name;
  std::size_t memory_bytes = 0;
  /// Those that normal streams are kept off.
  int reserved_multiprocessors = 0;
  /// A piece of a paced download. It holds the bus for about 150 microseconds, and smaller ones lose more of
  /// its rate.
  std::size_t copy_piece_bytes = std::size_t{8} << 20;
  /// Whether the host may touch managed memory while any kernel runs.
  bool concurrent_managed_access = true;
  bool shares_host_memory = false;
  /// Whether memory from `pin` has the same address on the device.
  bool pins_in_place = true;
  /// Powers of two, or 0 where the driver has no virtual memory of that kind.
  std::size_t device_page_bytes = 0;
  std::size_t pinned_page_bytes = 0;

  [[nodiscard]] std::size_t page_bytes(memory_kind of) const noexcept {
    if (of == memory_kind::managed) return 0;
    return of == memory_kind::device ? device_page_bytes : pinned_page_bytes;
  }
};

struct copy_order {
  void* to;
  const void* from;
  std::size_t bytes;
};

/// A captured body, or one made ready to launch. It must not outlive its backend, and may go while it runs.
struct device_graph {
  device_graph() = default;
  device_graph(const device_graph&) = delete;
  device_graph& operator=(const device_graph&) = delete;
  virtual ~device_graph() = default;

  /// Set for a capture that is tied to allocations. False once one has been freed, and then an executable made
  /// from it must not be replayed. For use inside `run`.
  std::function<bool()> has_its_memory;
  /// What a capture allocates each time that it runs.
  std::size_t own_bytes = 0;
};
using graph_ptr = std::unique_ptr<device_graph>;

/// With neither member set, the body has enqueued nothing and must be called again.
struct capture_result {
  graph_ptr captured{};
  bool has_run = false;  ///< The capture was left, and all the body's work is enqueued.
};

/// Finds the driver's handle for a kernel, in the module that holds it. Gives a CUDA status.
using kernel_finder = int (*)(void** function, const void* kernel);

/// The one seam between the library and a device. Every member is thread-safe, leaves the calling thread's
/// current device as it was, and throws `failure`: `device_lost` if the device can never work again, and
/// `job_failed` if only this call failed.
class backend {
 public:
  backend() = default;
  backend(const backend&) = delete;
  backend& operator=(const backend&) = delete;
  virtual ~backend() = default;

  [[nodiscard]] virtual device_info info() const = 0;

  /// Keeps the normal streams that are made from now on off at least that many. For start-up, once.
  virtual void reserve_multiprocessors(unsigned /*count*/) {}

  virtual stream_id create_stream(priority level) = 0;
  virtual event_id create_event() = 0;

  /// Makes `event` stand for the work now on `stream`. Waits that were already enqueued keep their meaning.
  virtual void record(event_id event, stream_id stream) = 0;
  /// Holds later work on `stream` until `event` has happened, without blocking the caller.
  virtual void wait(stream_id stream, event_id event) = 0;
  /// An event that was never recorded has happened.
  virtual bool has_happened(event_id event) = 0;
  /// Blocks until the stream is empty. Only for when an event could not be recorded.
  virtual void drain(stream_id stream) = 0;
  /// Throws if the device is lost, even by another code's work.
  virtual void probe() = 0;
  /// Replaces what is called, on the thread that resets the device, before that happens.
  virtual void on_reset(const std::function<void(const failure&)>& /*handler*/) {}

  /// Aligned to 256 bytes at least, and usable on any stream. Null if there is not that much.
  virtual void* allocate(memory_kind kind, std::size_t bytes) = 0;
  /// May stall the whole device.
  virtual void release(memory_kind kind, void* memory, std::size_t bytes) noexcept = 0;

  // Virtual memory, in whole pages. None of these waits for the device or holds up its work.

  /// Addresses with no memory behind them, aligned to a page. Null if there are not that many.
  virtual void* reserve(memory_kind kind, std::size_t bytes) = 0;
  virtual void unreserve(memory_kind kind, void* base, std::size_t bytes) noexcept = 0;
  /// Puts new memory there, with any contents. False if there is not that much.
  virtual bool map(memory_kind kind, void* at, std::size_t bytes) = 0;
  /// No more than this could be mapped now.
  virtual std::size_t available(memory_kind /*kind*/) { return SIZE_MAX; }
  /// For just the range of one `map`, whose last use has ended.
  virtual void unmap(memory_kind kind, void* at, std::size_t bytes) noexcept = 0;

  /// Lets another device's copies reach this memory directly, if the hardware can.
  virtual void share(const void* /*memory*/, std::size_t /*bytes*/, int /*device*/) {}

  /// Frees what the driver keeps for the allocations of graphs that are not running.
  virtual void trim_graph_memory() noexcept {}

  /// The pools say when a block goes to a new owner and when it comes back. Only checking has a use for that.
  virtual void note_reused(memory_kind /*kind*/, void* /*memory*/, std::size_t /*bytes*/) noexcept {}
  virtual void note_freed(memory_kind /*kind*/, void* /*memory*/, std::size_t /*bytes*/) noexcept {}

  /// Makes whole pages that the caller has mapped count as pinned memory. False if it cannot.
  virtual bool pin(void* memory, std::size_t bytes) = 0;
  virtual void unpin(void* memory) noexcept = 0;

  /// The runtime has given the device up and will let go of everything, perhaps while work still runs.
  virtual void halt() noexcept = 0;
  /// Whether memory may be unmapped: always, unless work that was given up is still running. May wait for that.
  virtual bool may_unmap() noexcept = 0;

  /// Keeps the stream busy for about this long.
  virtual void stall(stream_id stream, std::chrono::nanoseconds time) = 0;

  /// Between pinned and device memory.
  virtual void copy(stream_id stream, void* to, const void* from, std::size_t bytes, side destination) = 0;
  /// The same for many in one call, in no order among themselves.
  virtual void copy_all(stream_id stream, std::span<const copy_order> copies, side destination) = 0;
  /// Between any two kinds of memory that do not overlap. `from_device` is set if the source is on another
  /// device.
  virtual void copy_across(stream_id stream, const copy_order& wanted, std::optional<int> from_device) = 0;
  virtual void fill(stream_id stream, void* device_memory, std::uint8_t value, std::size_t bytes) = 0;
  virtual void prefetch(stream_id stream, void* managed_memory, std::size_t bytes, side destination) = 0;

  /// A user's body with its arguments.
  struct body : borrowed_body {
    const view* views = nullptr;

    void operator()(tasuki::stream where) const { invoke(object, where, views); }
  };
  /// Calls the body with the device current, and makes its work on a default stream part of `stream`. Passes on
  /// its exception, and throws for a launch that it got wrong. A body that enqueues nothing needs no stream.
  virtual void run(stream_id stream, const body& work) = 0;

  // These four are for use inside `run`. Null or false means that plain launches may still work.

  /// Calls the body and keeps its work instead of running it. Passes on its exception only if it has run.
  virtual capture_result capture(stream_id stream, const body& work) = 0;
  /// For a body in `capture` that is about to do what no replay would repeat. It enqueues what has been
  /// captured so far, and the rest of the body runs plainly. If false, the body will be called again, and must
  /// not do it.
  virtual bool leave_capture(stream_id stream) = 0;
  virtual graph_ptr instantiate(const device_graph& captured) = 0;
  /// Enqueues nothing if it gives false.
  virtual bool replay(stream_id stream, const device_graph& executable) = 0;

  // Other code's handles and memory. These throw `invalid_argument` for what cannot be used.

  virtual stream_id foreign_stream(void* handle) = 0;
  virtual event_id foreign_event(void* handle) = 0;
  virtual void check_foreign_memory(memory_kind kind, const void* memory, std::size_t bytes) = 0;

  /// Whether the address is in memory that the driver has allocated or pinned.
  virtual bool knows_memory(const void* address) = 0;

  virtual void preload(const void* kernel, kernel_finder find, bool whole_module) = 0;

  /// A named span of the calling thread's time, for profilers.
  virtual void begin_range(const std::string& name) noexcept = 0;
  virtual void end_range() noexcept = 0;
};

/// Settles `automatic`. Throws `failure`, with the codes that the runtime's constructor documents.
std::unique_ptr<backend> make_backend(backend_kind kind, int device);

std::unique_ptr<backend> make_cpu_backend(int device);

/// Null, with the reason in `absent`, where there is no driver or no device at all.
std::unique_ptr<backend> make_cuda_backend(int device, std::string& absent);

/// Or the container's limit, if that is less.
std::size_t host_memory_bytes() noexcept;

}  // namespace tasuki::detail
