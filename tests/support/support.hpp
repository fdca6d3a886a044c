#pragma once

// What most tests share. They run on the backend that TASUKI_BACKEND names, or else on the best one there is.

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <ostream>
#include <string>
#include <tasuki/tasuki.hpp>
#include <thread>
#include <vector>

#include "support/child.hpp"
#include "support/kernels.hpp"

namespace tasuki {
inline void PrintTo(errc code, std::ostream* out) {  // NOLINT(readability-identifier-naming): GoogleTest's name
  *out << make_error_code(code).message();
}
}  // namespace tasuki

namespace tasuki::testing {

using namespace std::chrono_literals;

/// A runtime with the tests' kernels loaded, since a first launch would wait for any gate that is shut.
class test_runtime : public runtime {
 public:
  explicit test_runtime(const options& settings = {}) : runtime(settings) { preload_kernels(*this); }
};

/// Whether a runtime with default options is on a GPU.
bool on_gpu();

#define TASUKI_SKIP_WITHOUT_GPU() \
  if (!::tasuki::testing::on_gpu()) GTEST_SKIP() << "skipped: this test needs a GPU"

/// Holds a stream, or a host thread, until it is opened. It opens when destroyed, so declare it after the
/// runtime, and it fails the test if it ever had to open by itself.
class gate {
 public:
  gate() : words_(new_gate_words()) {}
  gate(const gate&) = delete;
  gate& operator=(const gate&) = delete;
  ~gate();

  void hold(stream s) const { hold_stream(s, words_); }
  void hold_this_thread() const;

  /// A body for any accesses. It may outlive the gate.
  [[nodiscard]] auto body() const {
    return [flags = words_](stream s, auto&&...) { hold_stream(s, flags); };
  }

  [[nodiscard]] gate_words* flags() const { return words_; }

  /// Whether something has arrived, now or within the tests' patience.
  [[nodiscard]] bool reached() const;
  void open() const;

 private:
  gate_words* words_;
};

/// Waits for something that must come true, and gives false if it has not after twenty seconds.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);

/// Whether the kernel says so of every other thread of the process.
[[nodiscard]] bool other_threads_sleep();

/// Waits until exactly this many threads are asleep in the runtime's waits.
[[nodiscard]] bool blocked_threads(const runtime& rt, std::size_t count);

/// The error that `call` throws, if any.
std::optional<error> error_from(const std::function<void()>& call);
/// Its code, or `errc{}`.
errc code_of(const std::function<void()>& call);
/// Its text, or nothing.
std::string text_of(const std::function<void()>& call);

::testing::AssertionResult contains(const std::string& text, const std::string& part);

std::vector<word> contents(const buffer<word>& from);
void assign(const buffer<word>& to, word value);
::testing::AssertionResult all_equal(const buffer<word>& in, word value);

/// Calls `work(0)` to `work(count - 1)` on a thread each, and joins them.
void on_threads(std::size_t count, const std::function<void(std::size_t)>& work);

inline auto all_placements() {
  return ::testing::Values(placement::mirrored, placement::device, placement::mapped, placement::managed,
                           placement::evictable);
}
std::string placement_name(const ::testing::TestParamInfo<placement>& where);

inline constexpr auto nothing = [](auto&&...) {};

}  // namespace tasuki::testing
