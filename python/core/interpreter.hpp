#pragma once

// The rules for the GIL. No thread holds it while it waits in the library, and no destructor takes it,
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

/// To get the GIL back from another thread takes many times as long as a brief call. So such a call, which runs
/// no body and moves little data, lets go of it only if it comes to wait.
enum class length : bool { any, brief };

/// Throws what `work` threw, or what a signal handler raised meanwhile.
void run_without_gil(const std::function<void()>& work, length expected = length::any);

template <class Work>
auto without_gil(Work work, length expected = length::any) {
  std::optional<decltype(work())> result;
  run_without_gil([&] { result.emplace(work()); }, expected);
  return std::move(*result);
}

/// For a destructor, which may run while an exception is set.
void destroy_without_gil(const std::function<void()>& destroy, length expected = length::any) noexcept;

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
