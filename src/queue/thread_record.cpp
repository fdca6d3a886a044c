#include "queue/thread_record.hpp"

#include <pthread.h>
#include <unistd.h>

#include <array>

namespace tasuki::detail {
namespace {

thread_local thread_record* current = nullptr;
std::atomic<std::size_t> last_thread_number{0};

std::string own_name() {
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return name.data();
}

void on_thread_exit(void* value) {
  auto* const record = static_cast<thread_record*>(value);
  for (const auto& [titles, lane] : record->own_lanes) {
    titles->owned[lane] = false;
    --titles->count;
  }
  record->own_lanes.clear();
  current = nullptr;
  intrusive_ptr_release(record);
}

// A key rather than a thread_local object: its destructor runs after those of the application's thread_locals,
// which may hold leases, and again if one of them calls the library anew.
pthread_key_t exit_key() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, on_thread_exit);
    return made;
  }();
  return key;
}

}  // namespace

thread_record::thread_record(const char* role)
    : number(++last_thread_number), tid(gettid()), name(role != nullptr ? role : own_name()) {
  all_threads().add(*this, number);
}

thread_record::~thread_record() { all_threads().remove(*this); }

thread_record& this_thread(const char* role) {
  if (current == nullptr) [[unlikely]] {
    current = thread_ptr(new thread_record(role)).detach();
    pthread_setspecific(exit_key(), current);
  }
  return *current;
}

registry<thread_record>& all_threads() { return immortal<registry<thread_record>>(); }

}  // namespace tasuki::detail
