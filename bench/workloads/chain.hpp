#pragma once

// What the open-loop workloads on a thread's own buffer have in common. Each job folds its number into the
// buffer, so a job that is lost, doubled or out of order changes the final value.

#include <tasuki/tasuki.hpp>
#include <utility>

#include "gpu/kernels.hpp"
#include "gpu/plain_cuda.hpp"
#include "harness/team.hpp"

namespace bench {

/// Numbers a thread's jobs, and works out what they should leave in a buffer that began as zero.
class chain {
 public:
  /// Threads count from far apart, so that one's jobs cannot pass for another's.
  explicit chain(unsigned thread) : number_(word{thread} << 40U) {}

  /// The next job's value. `weight` is what its kernel will add from another buffer.
  word next(word weight = 0) {
    expected_ = folded(expected_, ++number_ + weight);
    return number_;
  }

  void verify(word found) const;

 private:
  word number_;
  word expected_ = 0;
};

/// A chain in a tasuki buffer. Unless overridden, a job is a `launch` that writes it.
class tasuki_chain : public client {
 public:
  tasuki_chain(tasuki::runtime& rt, unsigned thread) : tasuki_chain(rt, thread, rt.make_buffer<word>(1)) {}
  tasuki_chain(tasuki::runtime& rt, unsigned thread, tasuki::buffer<word> state)
      : rt_(rt), state_(std::move(state)), chain_(thread) {}

  void run_job() override;
  void finish() override { last_.wait(); }
  void verify() override {
    for (const word found : state_.host_read()) chain_.verify(found);
  }

 protected:
  tasuki::runtime& rt_;
  tasuki::buffer<word> state_;
  chain chain_;
  tasuki::job last_;  ///< Every job writes `state_`, so this one ends after all the others.
};

/// The same through the work queue.
class queued_chain : public tasuki_chain {
 public:
  using tasuki_chain::tasuki_chain;

  void run_job() override;
};

/// A chain on a stream of its own. Unless overridden, a job is a bare launch.
class hand_chain : public client {
 public:
  hand_chain(nothing /*shared*/, unsigned thread) : chain_(thread) {}

  void run_job() override { launch_fold(stream_.get(), state_.get(), chain_.next()); }
  void finish() override { stream_.drain(); }
  void verify() override { chain_.verify(download(state_.get())); }

 protected:
  plain_stream stream_;
  cuda_memory<word> state_ = make_device<word>();
  chain chain_;
};

}  // namespace bench
