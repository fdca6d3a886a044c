#include "programs/device.hpp"

#include <new>

#include "backend/forwarding.hpp"
#include "machine/chance.hpp"
#include "machine/journal.hpp"
#include "runtime/engine.hpp"

namespace sim {
namespace {

namespace core = tasuki::detail;

class simulated_device final : public core::forwarding_backend {
 public:
  simulated_device(device_controls& controls, excuses& so_far)
      : forwarding_backend(core::make_cpu_backend(0)), controls_(controls), so_far_(so_far) {
    controls.foreign_stream = reinterpret_cast<CUstream_st*>(inner().create_stream(tasuki::priority::normal));
  }

  [[nodiscard]] core::device_info info() const override {
    return {tasuki::backend_kind::cpu, "simulated", std::size_t{1} << 20, true};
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

  void copy(core::stream_id stream, void* to, const void* from, std::size_t bytes,
            core::side destination) override {
    perhaps_delay(stream);
    forwarding_backend::copy(stream, to, from, bytes, destination);
  }
  void copy_all(core::stream_id stream, std::span<const core::copy_order> copies,
                core::side destination) override {
    perhaps_delay(stream);
    forwarding_backend::copy_all(stream, copies, destination);
  }

 private:
  static constexpr std::align_val_t alignment{256};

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
    if (call == query || call == drain || !runs_out(controls_.calls_until_failure)) return;
    note("has a driver call fail");
    so_far_.driver_failed = true;
    throw core::failure(
        call == core::operation::allocate ? tasuki::errc::out_of_memory : tasuki::errc::job_failed,
        "the simulator failed the call");
  }

  void perhaps_delay(core::stream_id stream) {
    if (percent(20)) inner().stall(stream, std::chrono::microseconds(one_of({30, 500})));
  }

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

std::unique_ptr<tasuki::runtime> start_runtime(const tasuki::options& settings, device_controls& controls,
                                               excuses& so_far) {
  auto started = core::engine::start(settings, std::make_unique<simulated_device>(controls, so_far));
  // NOLINTNEXTLINE(modernize-make-unique): a runtime cannot be moved
  return std::unique_ptr<tasuki::runtime>(new auto(core::internals::make<tasuki::runtime>(std::move(started))));
}

}  // namespace sim
