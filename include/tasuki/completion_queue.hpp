#pragma once

#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <memory>
#include <mutex>
#include <system_error>
#include <tasuki/error.hpp>
#include <tasuki/job.hpp>
#include <utility>
#include <vector>

namespace tasuki {

/// Tells an event loop which jobs have ended, through a descriptor for `epoll`, `poll` or `io_uring`.
///
/// Every member is thread-safe, and none waits for a job. One queue may watch jobs of several runtimes, and may
/// be destroyed before they end: they go on, and errors that were not drained are unseen failures. In a forked
/// child `watch` and `drain` throw `forked`, and the destructor does nothing.
class completion_queue {
 public:
  struct entry {
    std::uint64_t tag = 0;   ///< As given to `watch`.
    std::error_code status;  ///< The job's: empty, or its error.
  };

  /// Throws `std::system_error`, with the system's code, if there is no descriptor to be had.
  completion_queue() {
    state_->descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (state_->descriptor < 0) {
      throw std::system_error(errno, std::generic_category(), "tasuki: completion_queue: eventfd");
    }
  }

  ~completion_queue() {
    if (getpid() != process_) return;
    const exclusive turn(*state_);
    close(std::exchange(state_->descriptor, -1));
    state_->ended.clear();
  }

  completion_queue(const completion_queue&) = delete;
  completion_queue& operator=(const completion_queue&) = delete;

  /// Readable exactly while `drain` has something to give, so level and edge triggering both work. It belongs
  /// to the queue: do not read, write or close it.
  [[nodiscard]] int descriptor() const noexcept { return state_->descriptor; }

  /// Adds one entry when the job has ended, or soon if it already has. Tags need not be unique. Throws
  /// `invalid_argument` for an empty handle.
  void watch(const job& watched, std::uint64_t tag) {
    detail::internals::when_ended(watched, [shared = state_, tag, watched] {
      const exclusive turn(*shared);
      if (shared->descriptor < 0) return;  // the number may be another file's by now
      shared->ended.emplace_back(tag, watched);
      if (shared->ended.size() == 1) eventfd_write(shared->descriptor, 1);
    });
  }

  /// Takes all the entries, if there are any. Their order need not be that in which the jobs ended.
  [[nodiscard]] std::vector<entry> drain() {
    // The child shares the descriptor, and would take away its parent's wake-up.
    if (getpid() != process_) throw error(errc::forked, "completion_queue::drain in a forked child");
    const job_list ended = take_ended();
    std::vector<entry> entries;
    entries.reserve(ended.size());
    for (const auto& [tag, watched] : ended) entries.push_back({tag, watched.status()});
    return entries;
  }

 private:
  using job_list = std::vector<std::pair<std::uint64_t, job>>;

  struct state {
    std::mutex guard;
    int descriptor = -1;  // its count is 1 while there are entries, so reading and writing it cannot fail
    job_list ended;
  };

  /// Holds the lock, and holds off `pthread_cancel`, which would act in `read`, `write` and `close`.
  class exclusive {
   public:
    explicit exclusive(state& shared) : lock_(shared.guard) {
      pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_);
    }
    ~exclusive() { pthread_setcancelstate(before_, nullptr); }
    exclusive(const exclusive&) = delete;
    exclusive& operator=(const exclusive&) = delete;

   private:
    std::lock_guard<std::mutex> lock_;
    int before_ = 0;
  };

  job_list take_ended() {
    const exclusive turn(*state_);
    eventfd_t ignored = 0;
    if (!state_->ended.empty()) eventfd_read(state_->descriptor, &ignored);
    return std::exchange(state_->ended, {});
  }

  std::shared_ptr<state> state_ = std::make_shared<state>();
  pid_t process_ = getpid();
};

}  // namespace tasuki
