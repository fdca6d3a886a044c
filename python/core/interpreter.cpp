#include "interpreter.hpp"

#include <unistd.h>

#include <atomic>
#include <stdexcept>
#include <tasuki/detail/bindings.hpp>

namespace tasuki::python {

struct kept_object::node {
  PyObject* object;
  node* next = nullptr;
};

namespace {

// No lock guards these, since one could be held at a fork.
std::atomic<kept_object::node*> dropped{nullptr};
std::atomic<int> visitors{0};
std::atomic<bool> closed{false};

/// Keeps the interpreter from ending. It counts itself before it looks, and closing does the opposite.
class visit {
 public:
  visit() noexcept { ++visitors; }
  visit(const visit&) = delete;
  visit& operator=(const visit&) = delete;
  ~visit() {
    if (--visitors == 0) visitors.notify_all();
  }

  explicit operator bool() const noexcept { return !closed.load(); }
};

/// While it ends, CPython before 3.14 calls `pthread_exit` in a daemon thread that wants the GIL. That would
/// run our destructors without the GIL, or abort in one. So the thread stays here for good, as it does
/// from 3.14 on.
/// A `catch` would abort inside another handler, and inlining into a `noexcept` function would drop the guard.
template <class Step>
[[gnu::noinline]] void stay_if_ended(Step step) {
  struct guard {
    bool has_returned = false;
    ~guard() {
      while (!has_returned) pause();  // NOLINT(bugprone-infinite-loop)
    }
  } unless;
  step();
  unless.has_returned = true;
}

int release_dropped(void* /*unused*/ = nullptr) noexcept {
  for (kept_object::node* next = dropped.load() != nullptr ? dropped.exchange(nullptr) : nullptr;
       next != nullptr;) {
    stay_if_ended([&] { Py_DECREF(next->object); });
    delete std::exchange(next, next->next);
  }
  return 0;
}

/// Keeps the Python state of one of the library's threads from job to job. Frameworks have their handles there,
/// and making or destroying one of those can stall the device.
class lasting_thread_state {
 public:
  lasting_thread_state() noexcept : is_ours_(PyGILState_GetThisThreadState() == nullptr) {
    if (!is_ours_) return;
    PyGILState_Ensure();
    PyEval_SaveThread();
  }
  lasting_thread_state(const lasting_thread_state&) = delete;
  lasting_thread_state& operator=(const lasting_thread_state&) = delete;

  ~lasting_thread_state() {
    const visit open;
    if (!is_ours_ || !open) return;
    PyEval_RestoreThread(PyGILState_GetThisThreadState());
    PyGILState_Release(PyGILState_UNLOCKED);
  }

 private:
  bool is_ours_;
};

bool run_signal_handlers() {
  if (closed.load()) return false;
  const PyGILState_STATE before = PyGILState_Ensure();
  const bool raised = PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
  PyGILState_Release(before);
  return raised;
}

}  // namespace

kept_object::kept_object(nb::object kept) : node_(new node{kept.ptr()}) { kept.release(); }

kept_object::~kept_object() {
  if (node_ == nullptr) return;
  node* first = dropped.load();
  do {
    node_->next = first;
  } while (!dropped.compare_exchange_weak(first, node_));
  // Each call of the library releases them too. This is for a program that makes no more.
  if (const visit open; open && first == nullptr) Py_AddPendingCall(release_dropped, nullptr);
}

nb::handle kept_object::get() const noexcept { return node_->object; }

void destroy_without_gil(const std::function<void()>& destroy) noexcept {
  PyThreadState* const own = PyEval_SaveThread();
  destroy();
  stay_if_ended([&] { PyEval_RestoreThread(own); });
}

void run_without_gil(const std::function<void()>& work) {
  std::exception_ptr thrown;
  destroy_without_gil([&] {
    try {
      work();
    } catch (...) {
      thrown = std::current_exception();
    }
  });
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  release_dropped();
  if (thrown) std::rethrow_exception(thrown);
}

void with_gil(const std::function<void()>& work) {
  const visit open;
  if (!open) throw error(errc::shut_down, "the Python interpreter is ending");
  thread_local const lasting_thread_state own;
  std::exception_ptr thrown;
  const PyGILState_STATE before = PyGILState_Ensure();
  release_dropped();
  try {
    work();
  } catch (const std::exception& raised) {
    // A launch's caller is to get that itself, and not its text.
    const auto* const of_python = dynamic_cast<const nb::python_error*>(&raised);
    if (of_python != nullptr && of_python->matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
    thrown = std::make_exception_ptr(std::runtime_error(raised.what()));
  }
  PyGILState_Release(before);
  if (thrown) std::rethrow_exception(thrown);
}

nb::object call_method(nb::handle self, const char* name) {
  PyObject* result = nullptr;
  stay_if_ended([&] { result = PyObject_CallMethod(self.ptr(), name, nullptr); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

void watch_for_signals() { detail::interrupt_waits_by(run_signal_handlers); }

void close_interpreter() {
  closed = true;
  run_without_gil([] {
    while (const int count = visitors.load()) visitors.wait(count);
  });
}

bool is_interpreter_closed() noexcept { return closed.load(); }

}  // namespace tasuki::python
