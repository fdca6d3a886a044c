#include "sched/thread_record.hpp"

namespace tasuki::detail {
namespace {

struct thread_numbers {
  atomic<std::size_t> last{0};
};

void on_thread_exit() {
  auto& current = per_thread<thread_record*>();
  thread_record* const record = std::exchange(current, nullptr);
  record->streams.give_up();
  intrusive_ptr_release(record);
}

}  // namespace

thread_record::thread_record(const char* role)
    : number(++immortal<thread_numbers>().last),
      tid(process::thread_id()),
      name(role != nullptr ? role : process::thread_name()) {
  all_threads().add(*this, number);
}

thread_record::~thread_record() { all_threads().remove(*this); }

void thread_record::add_lease(registered& lease) noexcept {
  const lock_guard lock(leases_guard_);
  leases_.push_back(lease);
  has_leases_.store(true, std::memory_order_relaxed);  // only this thread acts on it
}

void thread_record::remove_lease(registered& lease) noexcept {
  const lock_guard lock(leases_guard_);
  leases_.erase(leases_.iterator_to(lease));
  has_leases_.store(!leases_.empty(), std::memory_order_relaxed);  // as above
}

thread_record& record_this_thread(const char* role) {
  thread_record* const made = thread_ptr(new thread_record(role)).detach();
  per_thread<thread_record*>() = made;
  process::at_thread_exit(on_thread_exit);
  return *made;
}

registry<thread_record>& all_threads() { return immortal<registry<thread_record>>(); }

}  // namespace tasuki::detail
