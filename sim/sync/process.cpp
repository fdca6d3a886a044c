// Takes the place of src/sync/process.cpp. A simulated process neither forks nor exits.

#include "sync/process.hpp"

#include <array>
#include <boost/container/static_vector.hpp>
#include <tasuki/detail/borrowed_body.hpp>
#include <utility>

#include "machine/chance.hpp"
#include "machine/failure.hpp"
#include "machine/heap.hpp"
#include "machine/journal.hpp"
#include "machine/scheduler.hpp"
#include "sync/simulated_process.hpp"

namespace sim {
namespace {

class singletons {
 public:
  void* find_or_make(const object_kind& wanted) {
    for (const auto& [kind, object] : all_) {
      if (kind == &wanted) return object;
    }
    stop_stepping();  // or two threads could both make it
    void* const made = wanted.make();
    resume_stepping();
    return all_.emplace_back(&wanted, made).second;
  }

  void destroy() {
    while (!all_.empty()) {
      const auto [kind, object] = all_.back();
      all_.pop_back();
      kind->destroy(object);
    }
  }

 private:
  boost::container::static_vector<std::pair<const object_kind*, void*>, 32> all_;
};

singletons process_objects;
std::array<singletons, max_threads> thread_objects;
std::array<void (*)(), max_threads> exit_functions{};

void end_thread() {
  while (const auto run = std::exchange(exit_functions[self()], nullptr)) run();
  thread_objects[self()].destroy();
}

}  // namespace

void run_process(std::uint64_t seed, void (*main)()) {
  chance_state = mix(seed, 3);
  clear_journal();
  open_heap();
  run_threads([main] {
    main();
    stop_workers();
    await_idleness();
    if (live_threads() != 1) fail("a leak: threads are left");
    end_thread();
    process_objects.destroy();
    thread_objects[self()].destroy();
  });
  close_heap();
}

void* of_process(const object_kind& kind) { return process_objects.find_or_make(kind); }
void* of_thread(const object_kind& kind) { return thread_objects[self()].find_or_make(kind); }

}  // namespace sim

namespace tasuki::detail {
namespace process {

atomic<bool> is_forked{false};
atomic<bool> is_exiting{false};

void watch(void (* /*wake_waiters*/)()) {}
void refuse_for_exit() { sim::fail("a call was refused for an exit that has not begun"); }
void abandon(const void* /*object*/) noexcept {}

activity::activity() noexcept : allowed_(!exiting()) {}
activity::~activity() { allowed_ = false; }

bool is_mapped(const void* /*address*/) noexcept { return false; }
unsigned cores() noexcept { return 2; }
std::size_t memory_limit() noexcept { return SIZE_MAX; }
int thread_id() noexcept { return static_cast<int>(sim::self()); }
std::string thread_name() { return sim::name_of(sim::self()); }
void sharpen_timers() noexcept {}
void at_thread_exit(void (*run)()) noexcept { sim::exit_functions[sim::self()] = run; }

}  // namespace process

struct service_thread::handle {
  sim::thread_id id;
};

service_thread::service_thread() noexcept = default;
service_thread::service_thread(service_thread&& other) noexcept = default;
service_thread::~service_thread() { join(); }

service_thread& service_thread::operator=(service_thread&& other) noexcept {
  join();
  thread_ = std::move(other.thread_);
  return *this;
}

service_thread::service_thread(const std::string& name, std::function<void()> run)
    : thread_(std::make_unique<handle>()) {
  thread_->id = sim::start_thread(name, [run = std::move(run)]() mutable {
    std::exchange(run, nullptr)();
    sim::end_thread();
  });
}

void service_thread::join() noexcept {
  if (const auto thread = std::move(thread_)) sim::join_thread(thread->id);
}

void service_thread::detach() noexcept { thread_.reset(); }

/// There are no CUDA calls to watch.
void watch_module() {}

}  // namespace tasuki::detail
