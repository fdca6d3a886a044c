#include "programs/device.hpp"

#include <new>
#include <utility>
#include <vector>

#include "backend/cpu/cpu_stream.hpp"
#include "backend/forwarding.hpp"
#include "machine/chance.hpp"
#include "machine/journal.hpp"
#include "runtime/engine.hpp"

namespace sim {
namespace {

namespace core = tasuki::detail;

class simulated_device final : public core::forwarding_backend {
 public:
  simulated_device(page_sizes pages, device_controls& controls, excuses& so_far)
      : forwarding_backend(core::make_cpu_backend(0)), pages_(pages), controls_(controls), so_far_(so_far) {
    controls.foreign_stream = reinterpret_cast<CUstream_st*>(inner().create_stream(tasuki::priority::normal));
  }

  [[nodiscard]] core::device_info info() const override {
    core::device_info facts{.name = "simulated",
                            .memory_bytes = std::size_t{1} << 20,
                            .device_page_bytes = pages_.device,
                            .pinned_page_bytes = pages_.pinned};
    if (controls_.copy_piece_bytes != 0) facts.copy_piece_bytes = controls_.copy_piece_bytes;
    return facts;
  }

  void probe() override {
    if (so_far_.device_lost) throw core::failure(tasuki::errc::device_lost, "the simulator lost the device");
  }

  // The schedule's heap is quicker than the system's pages, and holds rubbish where they would hold zeros.
  void* allocate(core::memory_kind /*kind*/, std::size_t bytes) override {
    before(core::operation::allocate);
    controls_.bytes_allocated += bytes;
    return ::operator new(bytes, alignment);
  }
  void release(core::memory_kind /*kind*/, void* memory, std::size_t bytes) noexcept override {
    controls_.bytes_allocated -= bytes;
    ::operator delete(memory, alignment);
  }

  void* reserve(core::memory_kind kind, std::size_t bytes) override {
    before(core::operation::allocate);
    return controls_.pages.reserve(bytes, info().page_bytes(kind));
  }
  void unreserve(core::memory_kind /*kind*/, void* base, std::size_t bytes) noexcept override {
    controls_.pages.unreserve(base, bytes);
  }

  bool map(core::memory_kind kind, void* at, std::size_t bytes) override {
    take_a_moment();
    try {
      before(core::operation::allocate);
    } catch (const core::failure& refused) {
      if (refused.code != tasuki::errc::out_of_memory || percent(30)) throw;
      return false;
    }
    if (kind == core::memory_kind::device) {
      if (mapped_on_device_ + bytes > controls_.device_bytes) {
        note("finds the device full");
        so_far_.memory_is_short = true;
        return false;
      }
      mapped_on_device_ += bytes;
    }
    controls_.bytes_allocated += bytes;
    controls_.pages.map(at, bytes);
    return true;
  }
  void unmap(core::memory_kind kind, void* at, std::size_t bytes) noexcept override {
    take_a_moment();
    if (kind == core::memory_kind::device) mapped_on_device_ -= bytes;
    controls_.bytes_allocated -= bytes;
    controls_.pages.unmap(at, bytes);
  }

  // A block keeps its pages until it is freed, also if no work names it.
  // NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
  void note_freed(core::memory_kind /*kind*/, void* memory, std::size_t bytes) noexcept override {
    const auto still_mapped = page_table::use(memory, bytes);
  }

  void halt() noexcept override {
    controls_.pages.halt();
    forwarding_backend::halt();
  }

  void fill(core::stream_id stream, void* to, std::uint8_t value, std::size_t bytes) override {
    uses named{page_table::use(to, bytes)};
    forwarding_backend::fill(stream, to, value, bytes);
    keep_until_now(stream, std::move(named));
  }
  void copy(core::stream_id stream, void* to, const void* from, std::size_t bytes,
            core::side destination) override {
    perhaps_delay(stream);
    uses named{page_table::use(to, bytes), page_table::use(from, bytes)};
    forwarding_backend::copy(stream, to, from, bytes, destination);
    keep_until_now(stream, std::move(named));
  }
  void copy_all(core::stream_id stream, std::span<const core::copy_order> copies,
                core::side destination) override {
    perhaps_delay(stream);
    uses named;
    for (const auto& [to, from, bytes] : copies)
      named.insert(named.end(), {page_table::use(to, bytes), page_table::use(from, bytes)});
    forwarding_backend::copy_all(stream, copies, destination);
    keep_until_now(stream, std::move(named));
  }

 private:
  static constexpr std::align_val_t alignment{256};

  using uses = std::vector<std::shared_ptr<void>>;

  /// Until the stream has done all that is on it now.
  static void keep_until_now(core::stream_id stream, uses named) {
    std::erase(named, nullptr);
    if (!named.empty()) reinterpret_cast<core::cpu_stream*>(stream)->enqueue([kept = std::move(named)] {});
  }

  /// Other threads run while the driver works on the page tables.
  static void take_a_moment() noexcept {
    if (percent(10)) nap(std::chrono::microseconds(20));
  }

  static bool runs_out(std::size_t& countdown) noexcept { return countdown != 0 && --countdown == 0; }

  void before(core::operation call) override {
    using enum core::operation;
    if (call == wait) note("has a stream wait for an event");
    if (call == record) note("records an event");
    if (call == copy) note("enqueues a copy");
    if (call == run && controls_.launch_time != nanoseconds::zero()) nap(controls_.launch_time);

    if (runs_out(controls_.calls_until_loss)) lose_device(so_far_);
    probe();
    // These two fail only with the device.
    if (call == query || call == drain) return;
    const bool is_for_memory = call == allocate || call == copy || call == fill;
    if (!runs_out(controls_.calls_until_failure) && !(is_for_memory && percent(controls_.failing_percent)))
      return;
    note("has a driver call fail");
    so_far_.driver_failed = true;
    throw core::failure(
        call == core::operation::allocate ? tasuki::errc::out_of_memory : tasuki::errc::job_failed,
        "the simulator failed the call");
  }

  void perhaps_delay(core::stream_id stream) {
    if (percent(20)) inner().stall(stream, std::chrono::microseconds(one_of({30, 500})));
  }

  page_sizes pages_;
  std::size_t mapped_on_device_ = 0;
  device_controls& controls_;
  excuses& so_far_;
};

}  // namespace

void lose_device(excuses& so_far) {
  note("loses the device");
  so_far.device_lost = true;
  allow_late_wake_ups();  // whoever sees the loss leaves the waking to the completion thread, which may be
                          // napping
}

std::unique_ptr<tasuki::runtime> start_runtime(const tasuki::options& settings, page_sizes pages,
                                               device_controls& controls, excuses& so_far) {
  auto started = core::engine::start(settings, std::make_unique<simulated_device>(pages, controls, so_far));
  // NOLINTNEXTLINE(modernize-make-unique): a runtime cannot be moved
  return std::unique_ptr<tasuki::runtime>(new auto(core::internals::make<tasuki::runtime>(std::move(started))));
}

}  // namespace sim
