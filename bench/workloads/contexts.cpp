// Many threads share a few objects, each of which serves one job at a time.

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "workloads/chain.hpp"
#include "workloads/workload.hpp"

namespace bench {
namespace {

constexpr std::size_t context_count = 3;
constexpr std::chrono::milliseconds context_job_time{1};

/// Nothing but the pool protects it.
class shared_context {
 public:
  explicit shared_context(context_record* record) : record_(record) {}

  void enqueue_job(cudaStream_t stream, word* state, word value) {
    launch_in_context(stream, record_, jobs_++, state, value, context_job_time);
  }

 private:
  context_record* record_;
  word jobs_ = 0;
};

class context_records {
 public:
  [[nodiscard]] context_record* at(std::size_t index) const { return records_.get() + index; }

  void verify() const {
    for (std::size_t index = 0; index != context_count; ++index) {
      if (const word faults = download(at(index)).faults; faults != 0) {
        throw wrong_result(std::to_string(faults) + " jobs did not have context " + std::to_string(index) +
                           " to themselves");
      }
    }
  }

 private:
  cuda_memory<context_record> records_ = make_device<context_record>(context_count);
};

struct tasuki_contexts {
  context_records records;
  tasuki::runtime rt;
  tasuki::pool<shared_context> pool{rt, context_count,
                                    [this](std::size_t index) { return shared_context(records.at(index)); }};
};

class tasuki_borrower : public tasuki_chain {
 public:
  tasuki_borrower(tasuki_contexts& contexts, unsigned thread)
      : tasuki_chain(contexts.rt, thread), contexts_(contexts) {}

  void run_job() override {
    last_ = rt_.with(tasuki::one_of(contexts_.pool), tasuki::writes(state_))
                .launch([&](tasuki::stream s, shared_context& mine, auto state) {
                  mine.enqueue_job(s, state.data(), chain_.next());
                });
    last_.wait();
  }

  void verify() override {
    contexts_.records.verify();
    tasuki_chain::verify();
  }

 private:
  tasuki_contexts& contexts_;
};

/// Hands a context straight to the thread that has waited longest, and wakes only that one. If a thread could
/// take back what it had just returned, three would starve the rest, and any p99 would look good beside theirs.
class hand_contexts {
 public:
  /// A stream for each context, not each thread, so that no two running jobs need share a hardware queue.
  struct member {
    explicit member(context_record* record) : context(record) {}

    shared_context context;
    plain_stream stream;
  };

  hand_contexts() {
    for (std::size_t index = 0; index != context_count; ++index)
      free_.push_back(&members_.emplace_back(records_.at(index)));
  }

  /// The member goes back when the pointer dies.
  [[nodiscard]] auto borrow() {
    const auto deleter = [this](member* used) { give_back(used); };
    return std::unique_ptr<member, decltype(deleter)>(take(), deleter);
  }

  void verify() const { records_.verify(); }

 private:
  struct waiter {
    std::condition_variable served;
    member* given = nullptr;
  };

  member* take() {
    std::unique_lock lock(guard_);
    if (!free_.empty()) {
      member* const found = free_.back();
      free_.pop_back();
      return found;
    }
    waiter me;
    waiters_.push_back(&me);
    me.served.wait(lock, [&] { return me.given != nullptr; });
    return me.given;
  }

  void give_back(member* used) {
    const std::lock_guard lock(guard_);
    if (waiters_.empty()) return free_.push_back(used);
    waiter& next = *waiters_.front();
    waiters_.pop_front();
    next.given = used;
    next.served.notify_one();  // under the lock, since the waiter's return destroys it
  }

  context_records records_;
  std::deque<member> members_;
  std::mutex guard_;
  std::vector<member*> free_;
  std::deque<waiter*> waiters_;
};

class hand_borrower : public client {
 public:
  hand_borrower(hand_contexts& contexts, unsigned thread) : contexts_(contexts), chain_(thread) {}

  void run_job() override {
    const auto mine = contexts_.borrow();
    mine->context.enqueue_job(mine->stream.get(), state_.get(), chain_.next());
    mine->stream.drain();
  }

  void verify() override {
    contexts_.verify();
    chain_.verify(download(state_.get()));
  }

 private:
  hand_contexts& contexts_;
  cuda_memory<word> state_ = make_device<word>();
  chain chain_;
};

}  // namespace

workload contexts_workload() {
  return {.name = "contexts",
          .summary = "a 1 ms kernel on any free one of 3 objects that all threads share, closed loop",
          .latencies = sampling::every_job,
          .targets = {{.threads = 16, .floor = 0.9, .aim = 1.0, .max_p99 = 1.2}},
          .with_tasuki = team_of<tasuki_contexts, tasuki_borrower>(),
          .by_hand = team_of<hand_contexts, hand_borrower>()};
}

}  // namespace bench
