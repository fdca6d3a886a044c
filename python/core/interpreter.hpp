#pragma once

// The rules for the GIL. No thread holds it in a call of the library that can wait, and no destructor takes it,
// since the library may run one under a lock of its own.

#include <nanobind/nanobind.h>

#include <functional>
#include <optional>
#include <utility>

namespace tasuki::python {

namespace nb = nanobind;

/// A reference that any thread may drop. The object is let go of soon after, by a thread that has the GIL.
class kept_object {
 public:
  explicit kept_object(nb::object kept);
  kept_object(kept_object&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  kept_object& operator=(kept_object&&) = delete;
  ~kept_object();

  /// Needs the GIL.
  [[nodiscard]] nb::handle get() const noexcept;

  struct node;

 private:
  node* node_;
};

/// Throws what `work` threw, or what a signal handler raised meanwhile.
void run_without_gil(const std::function<void()>& work);

template <class Work>
auto without_gil(Work work) {
  std::optional<decltype(work())> result;
  run_without_gil([&] { result.emplace(work()); });
  return std::move(*result);
}

/// For a destructor, which may run while an exception is set.
void destroy_without_gil(const std::function<void()>& destroy) noexcept;

/// For any thread. A Python exception becomes a `std::runtime_error` with its text. Throws `shut_down` once the
/// interpreter is closed.
void with_gil(const std::function<void()>& work);

/// Calls a method that is written in Python, on a thread that may be a daemon.
nb::object call_method(nb::handle self, const char* name);

/// Lets signal handlers end the main thread's waits.
void watch_for_signals();

/// For when the interpreter is about to end. It waits for the threads that are in `with_gil`, and lets in no
/// more.
void close_interpreter();
[[nodiscard]] bool is_interpreter_closed() noexcept;

}  // namespace tasuki::python
