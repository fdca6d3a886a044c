#pragma once

#include <pthread.h>

#include <exception>
#include <functional>
#include <list>
#include <stop_token>

namespace filter_service {

/// Plain pthreads that fail together: tasuki needs nothing from the threads that call it. Not thread-safe.
class thread_group {
 public:
  /// A thread that throws requests a stop on `stop`, and so does the destructor if it has threads to join.
  explicit thread_group(std::stop_source stop);
  ~thread_group();

  thread_group(const thread_group&) = delete;
  thread_group& operator=(const thread_group&) = delete;

  /// Throws `std::system_error` if the system has no thread to give.
  void start(std::function<void()> work);

  /// Waits for every thread, then rethrows the exception of one that failed.
  void join();

 private:
  struct member {
    std::function<void()> work;
    std::stop_source stop;
    std::exception_ptr failure{};
    pthread_t handle{};
  };

  static void* run(void* argument);
  std::exception_ptr wait() noexcept;

  std::stop_source stop_;
  std::list<member> members_;  // a list, because each thread points to its element
};

}  // namespace filter_service
