#pragma once

// Takes the place of src/sync/primitives.hpp.

#include <chrono>
#include <stop_token>
#include <utility>

#include "machine/scheduler.hpp"
#include "sync/simulated_atomic.hpp"
#include "sync/simulated_process.hpp"

namespace tasuki::detail {

template <class T>
using atomic = sim::atomic<T>;

struct clock {
  static sim::moment now() noexcept { return sim::now(); }
};

/// The standard one takes all fibers for one thread, so its destructor would never wait for a call.
template <class F>
class stop_callback {
 public:
  stop_callback(const std::stop_token& token, F f) : f_(std::move(f)), registration_(token, relay{this}) {}
  stop_callback(const stop_callback&) = delete;
  stop_callback& operator=(const stop_callback&) = delete;

  ~stop_callback() {
    while (call_ != nullptr && call_->thread != sim::self()) sim::yield();
    if (call_ != nullptr) call_->destroyed_it = true;
  }

 private:
  struct call {
    sim::thread_id thread = sim::self();
    bool destroyed_it = false;
  };

  struct relay {
    void operator()() const noexcept {
      stop_callback& called = *owner;
      call running;
      called.call_ = &running;
      called.f_();
      if (!running.destroyed_it) called.call_ = nullptr;
    }

    stop_callback* owner;
  };

  F f_;
  call* call_ = nullptr;
  std::stop_callback<relay> registration_;
};

inline void relax_cpu() noexcept { sim::relax(); }

template <class T>
T& immortal() {
  return *static_cast<T*>(sim::of_process(sim::kind_of<T>));
}

template <class T>
T& per_thread() noexcept {
  return *static_cast<T*>(sim::of_thread(sim::kind_of<T>));
}

}  // namespace tasuki::detail
