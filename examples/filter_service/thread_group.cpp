#include "thread_group.hpp"

#include <system_error>
#include <utility>

namespace filter_service {

thread_group::thread_group(std::stop_source stop) : stop_(std::move(stop)) {}

thread_group::~thread_group() {
  if (members_.empty()) return;
  stop_.request_stop();
  wait();
}

void thread_group::start(std::function<void()> work) {
  members_.push_back({.work = std::move(work), .stop = stop_});
  member& added = members_.back();
  if (const int reason = pthread_create(&added.handle, nullptr, run, &added); reason != 0) {
    members_.pop_back();
    throw std::system_error(reason, std::generic_category(), "cannot start a thread");
  }
}

void thread_group::join() {
  if (const std::exception_ptr failure = wait()) std::rethrow_exception(failure);
}

void* thread_group::run(void* argument) {
  member& self = *static_cast<member*>(argument);
  try {
    self.work();
  } catch (...) {
    self.failure = std::current_exception();
    self.stop.request_stop();
  }
  return nullptr;
}

std::exception_ptr thread_group::wait() noexcept {
  std::exception_ptr failure;
  for (const member& each : members_) {
    pthread_join(each.handle, nullptr);
    if (!failure) failure = each.failure;
  }
  members_.clear();
  return failure;
}

}  // namespace filter_service
