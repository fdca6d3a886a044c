#include "support/spy.hpp"

#include <utility>

#include "runtime/engine.hpp"
#include "support/kernels.hpp"

namespace tasuki::testing {
namespace {

[[noreturn]] void inject_failure(errc code) { throw detail::failure(code, "an injected failure"); }

}  // namespace

struct spied_runtime::notes {
  std::array<std::atomic<std::size_t>, static_cast<std::size_t>(operation::preload) + 1> calls{};
  std::atomic<std::size_t> releases{0};
  std::atomic<std::size_t> mapped{0};
  std::atomic<std::size_t> obtainable{SIZE_MAX};
  std::atomic<std::uint64_t> most_copies{0};
  std::mutex guard;
  std::function<void(operation)> hook;
  std::vector<std::string> ranges;
};

class spied_runtime::spy final : public detail::forwarding_backend {
 public:
  spy(const options& settings, std::shared_ptr<notes> shared,
      const std::function<void(detail::device_info&)>& adjust)
      : forwarding_backend(detail::make_backend(settings.backend, settings.device)),
        notes_(std::move(shared)),
        info_(inner().info()) {
    if (adjust) adjust(info_);
  }

  [[nodiscard]] detail::device_info info() const override { return info_; }

  void release(detail::memory_kind kind, void* memory, std::size_t bytes) noexcept override {
    ++notes_->releases;
    forwarding_backend::release(kind, memory, bytes);
  }

  void unmap(detail::memory_kind kind, void* at, std::size_t bytes) noexcept override {
    ++notes_->releases;
    forwarding_backend::unmap(kind, at, bytes);
    if (kind == detail::memory_kind::device) notes_->mapped -= bytes;
  }

  bool map(detail::memory_kind kind, void* at, std::size_t bytes) override {
    const std::size_t counted = kind == detail::memory_kind::device ? bytes : 0;
    if (notes_->mapped + counted > notes_->obtainable || !forwarding_backend::map(kind, at, bytes))
      return false;
    notes_->mapped += counted;
    return true;
  }

  void copy_all(detail::stream_id stream, std::span<const detail::copy_order> copies,
                detail::side destination) override {
    detail::raise_to(notes_->most_copies, std::uint64_t{copies.size()});
    forwarding_backend::copy_all(stream, copies, destination);
  }

  void begin_range(const std::string& name) noexcept override {
    forwarding_backend::begin_range(name);
    const std::lock_guard lock(notes_->guard);
    notes_->ranges.push_back(name);
  }

 private:
  void before(operation call) override {
    ++notes_->calls[static_cast<std::size_t>(call)];
    std::unique_lock lock(notes_->guard);
    const std::function<void(operation)> hook = notes_->hook;
    lock.unlock();
    if (hook) hook(call);
  }

  std::shared_ptr<notes> notes_;
  detail::device_info info_;
};

spied_runtime::spied_runtime(const options& settings, const std::function<void(detail::device_info&)>& adjust)
    : notes_(std::make_shared<notes>()),
      runtime_(detail::internals::make<runtime>(
          detail::engine::start(settings, std::make_unique<spy>(settings, notes_, adjust)))) {
  preload_kernels(runtime_);
}

std::size_t spied_runtime::calls(operation of) const {
  return notes_->calls[static_cast<std::size_t>(of)].load();
}

void spied_runtime::map_at_most(std::size_t device_bytes) { notes_->obtainable = device_bytes; }

std::size_t spied_runtime::most_copies_in_a_call() const { return notes_->most_copies.load(); }

std::size_t spied_runtime::releases() const { return notes_->releases.load(); }

std::vector<std::string> spied_runtime::ranges() const {
  const std::lock_guard lock(notes_->guard);
  return notes_->ranges;
}

bool spied_runtime::at_rest() const { return detail::internals::of(runtime_)->streams.poller.asleep(); }

std::size_t spied_runtime::wake_ups() const {
  return detail::internals::of(runtime_)->streams.poller.times_woken();
}

detail::backend& spied_runtime::device() const { return *detail::internals::of(runtime_)->device; }

void spied_runtime::before_calls(std::function<void(operation)> hook) {
  const std::lock_guard lock(notes_->guard);
  notes_->hook = std::move(hook);
}

void spied_runtime::fail_next(operation call, errc code) {
  before_calls([call, code, armed = std::make_shared<std::atomic<bool>>(true)](operation made) {
    if (made == call && armed->exchange(false)) inject_failure(code);
  });
}

void spied_runtime::fail_every(operation call, errc code) {
  before_calls([call, code](operation made) {
    if (made == call) inject_failure(code);
  });
}

}  // namespace tasuki::testing
