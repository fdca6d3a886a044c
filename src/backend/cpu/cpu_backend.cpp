#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>
#include <vector>

#include "backend/backend.hpp"
#include "backend/cpu/cpu_stream.hpp"
#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "hooks/state.hpp"

namespace tasuki::detail {
namespace {

/// A place in a stream: so many operations from its start.
struct cpu_position {
  cpu_stream* stream = nullptr;
  std::uint64_t operations = 0;

  [[nodiscard]] bool reached() const noexcept { return stream == nullptr || stream->completed() >= operations; }
};

class cpu_event {
 public:
  void set(cpu_position position) noexcept {
    const lock_guard lock(guard_);
    position_ = position;
  }
  cpu_position get() noexcept {
    const lock_guard lock(guard_);
    return position_;
  }

 private:
  mutex guard_;
  cpu_position position_;
};

/// It replays the loops that were captured, with the values that they had then, as a GPU would.
struct cpu_graph final : device_graph {
  std::shared_ptr<const cpu_stream::operation_list> operations;
};

const auto& operations_of(const device_graph& graph) { return static_cast<const cpu_graph&>(graph).operations; }

/// Keeps a body's work off CUDA's default streams, where it would never run or run on memory of the host's.
struct cpu_body final : hooks::body {
  std::optional<int> before_default_stream(void* /*stream*/, hooks::call_kind /*kind*/) override {
    constexpr int not_supported = 801;
    used_cuda = true;
    return not_supported;
  }

  void call_failed(int /*status*/, hooks::call_kind /*kind*/, hooks::error_reader /*of_its_module*/) override {
    cuda_failed = true;
  }

  bool used_cuda = false;
  bool cuda_failed = false;  ///< Without a GPU, Thrust throws before it comes to a launch.
};

[[noreturn]] void refuse_cuda_work() {
  throw failure(errc::unsupported,
                "the body has CUDA work, which the CPU backend cannot run; use tasuki::for_each");
}

/// As on a GPU, so that tests of limits and eviction mean the same on both.
constexpr std::size_t cpu_page_bytes = std::size_t{2} << 20;

/// Null if the system refuses. With an address it replaces what was there.
std::byte* map_anonymous(void* at, std::size_t bytes, int protection) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at != nullptr ? MAP_FIXED : 0);
  void* const memory = mmap(at, bytes, protection, flags, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<std::byte*>(memory);
}

cpu_stream& of(stream_id id) { return *reinterpret_cast<cpu_stream*>(id); }
cpu_event& of(event_id id) { return *reinterpret_cast<cpu_event*>(id); }

class cpu_backend final : public backend {
 public:
  cpu_backend() = default;
  cpu_backend(const cpu_backend&) = delete;
  cpu_backend& operator=(const cpu_backend&) = delete;
  ~cpu_backend() override {
    for (cpu_stream& each : streams_) each.stop();  // all of them first, since they wait for each other
  }

  [[nodiscard]] device_info info() const override {
    return {.kind = backend_kind::cpu,
            .name = concat(process::cores(), "-core CPU"),
            .memory_bytes = host_memory_bytes() / 2,
            .device_page_bytes = cpu_page_bytes,
            .pinned_page_bytes = cpu_page_bytes};
  }

  stream_id create_stream(priority /*level*/) override {
    const lock_guard lock(guard_);
    return reinterpret_cast<stream_id>(&streams_.emplace_back(fault_));
  }

  event_id create_event() override {
    const lock_guard lock(guard_);
    return reinterpret_cast<event_id>(&events_.emplace_back());
  }

  void record(event_id event, stream_id stream) override {
    of(event).set({&of(stream), of(stream).enqueued()});
  }

  void wait(stream_id stream, event_id event) override {
    const cpu_position position = of(event).get();
    if (!position.reached()) of(stream).enqueue_wait(*position.stream, position.operations);
  }

  bool has_happened(event_id event) override {
    // In this order, because operations skipped after a fault count as completed.
    const bool reached = of(event).get().reached();
    fault_.report();
    return reached;
  }

  void drain(stream_id stream) override { of(stream).wait_for(of(stream).enqueued()); }
  void probe() override { fault_.report(); }

  void* allocate(memory_kind /*kind*/, std::size_t bytes) override {
    return map_anonymous(nullptr, bytes, PROT_READ | PROT_WRITE);
  }

  void release(memory_kind /*kind*/, void* memory, std::size_t bytes) noexcept override {
    if (may_unmap()) munmap(memory, bytes);
  }

  void* reserve(memory_kind /*kind*/, std::size_t bytes) override {
    std::byte* const unaligned = map_anonymous(nullptr, bytes + cpu_page_bytes, PROT_NONE);
    if (unaligned == nullptr) return nullptr;
    const std::size_t skipped = cpu_page_bytes - (reinterpret_cast<std::uintptr_t>(unaligned) % cpu_page_bytes);
    munmap(unaligned, skipped);
    if (skipped != cpu_page_bytes) munmap(unaligned + skipped + bytes, cpu_page_bytes - skipped);
    return unaligned + skipped;
  }
  void unreserve(memory_kind kind, void* base, std::size_t bytes) noexcept override {
    release(kind, base, bytes);
  }

  bool map(memory_kind /*kind*/, void* at, std::size_t bytes) override {
    return mprotect(at, bytes, PROT_READ | PROT_WRITE) == 0;
  }
  void unmap(memory_kind /*kind*/, void* at, std::size_t bytes) noexcept override {
    if (may_unmap()) map_anonymous(at, bytes, PROT_NONE);
  }

  void copy_across(stream_id stream, const copy_order& wanted, std::optional<int> /*from_device*/) override {
    copy(stream, wanted.to, wanted.from, wanted.bytes, side::device);
  }

  void copy(stream_id stream, void* to, const void* from, std::size_t bytes, side /*destination*/) override {
    of(stream).enqueue([=] { std::memcpy(to, from, bytes); });
  }

  void copy_all(stream_id stream, std::span<const copy_order> copies, side /*destination*/) override {
    of(stream).enqueue([all = std::vector(copies.begin(), copies.end())] {
      for (const copy_order& each : all) std::memcpy(each.to, each.from, each.bytes);
    });
  }

  void fill(stream_id stream, void* device_memory, std::uint8_t value, std::size_t bytes) override {
    of(stream).enqueue([=] { std::memset(device_memory, value, bytes); });
  }

  bool pin(void* /*memory*/, std::size_t /*bytes*/) override { return true; }
  void unpin(void* /*memory*/) noexcept override {}

  void halt() noexcept override { fault_.halt(); }

  bool may_unmap() noexcept override { return !fault_.raised() || fault_.running.load() == 0; }

  void stall(stream_id stream, std::chrono::nanoseconds time) override {
    of(stream).enqueue([time] { sleep_for(time); });
  }

  void prefetch(stream_id /*stream*/, void* /*memory*/, std::size_t /*bytes*/, side /*destination*/) override {}

  void run(stream_id stream, const body& work) override {
    cpu_body running;
    const hooks::body_scope watched(&running);
    try {
      work({backend_kind::cpu, stream});
    } catch (const std::exception&) {
      if (running.used_cuda || running.cuda_failed) refuse_cuda_work();
      throw;
    }
    if (running.used_cuda) refuse_cuda_work();
  }

  capture_result capture(stream_id stream, const body& work) override {
    auto operations = std::make_shared<cpu_stream::operation_list>();
    of(stream).capturing = operations.get();
    const scope_exit end([&] { of(stream).capturing = nullptr; });
    const auto has_left = [&] { return of(stream).capturing == nullptr; };
    try {
      run(stream, work);
    } catch (...) {
      if (has_left()) throw;
      return {};
    }
    if (has_left()) return {.has_run = true};
    auto made = std::make_unique<cpu_graph>();
    made->operations = std::move(operations);
    return {.captured = std::move(made)};
  }

  bool leave_capture(stream_id stream) override {
    if (auto* const so_far = std::exchange(of(stream).capturing, nullptr)) {
      for (auto& each : *so_far) of(stream).enqueue(std::move(each));
    }
    return true;
  }

  graph_ptr instantiate(const device_graph& captured) override {
    auto made = std::make_unique<cpu_graph>();
    made->operations = operations_of(captured);
    return made;
  }

  bool replay(stream_id stream, const device_graph& executable) override {
    of(stream).enqueue([operations = operations_of(executable)] {
      for (const auto& each : *operations) each();
    });
    return true;
  }

  stream_id foreign_stream(void* handle) override {
    return handle == nullptr ? null_stream_ : static_cast<stream_id>(find(streams_, handle));
  }
  event_id foreign_event(void* handle) override { return static_cast<event_id>(find(events_, handle)); }
  void check_foreign_memory(memory_kind /*kind*/, const void* /*memory*/, std::size_t /*bytes*/) override {}
  bool knows_memory(const void* /*address*/) override { return false; }

  void preload(const void* /*kernel*/, kernel_finder /*find*/, bool /*whole_module*/) override {}
  void begin_range(const std::string& /*name*/) noexcept override {}
  void end_range() noexcept override {}

 private:
  /// Only tests can come by a handle of this backend's.
  template <class Handles>
  void* find(const Handles& among, void* handle) {
    const lock_guard lock(guard_);
    if (std::ranges::any_of(among, [&](const auto& each) { return &each == handle; })) return handle;
    throw failure(errc::invalid_argument,
                  "the CPU backend takes no CUDA event, and no stream but the null one");
  }

  cpu_fault fault_;
  mutex guard_;
  std::deque<cpu_event> events_;
  std::deque<cpu_stream> streams_;
  stream_id null_stream_ = create_stream(priority::normal);
};

}  // namespace

std::unique_ptr<backend> make_cpu_backend(int device) {
  if (device != 0) {
    throw failure(errc::invalid_argument,
                  concat("device ", device, " does not exist: the CPU backend has only device 0"));
  }
  return std::make_unique<cpu_backend>();
}

}  // namespace tasuki::detail
