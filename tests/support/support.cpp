#include "support/support.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace tasuki::testing {
namespace {

bool is_set(word& flag) { return std::atomic_ref(flag).load() != 0; }

}  // namespace

bool on_gpu() {
  static const bool found =
      runtime({.max_streams = 1, .max_jobs_per_stream = 1}).backend() == backend_kind::cuda;
  return found;
}

gate::~gate() {
  open();
  EXPECT_FALSE(is_set(words_->expired)) << "something waited for a gate that was never opened";
}

void gate::hold_this_thread() const {
  gate_words* const flags = words_;  // the gate may be gone once it has been reached
  std::atomic_ref(flags->entered).store(1);
  if (!eventually([flags] { return is_set(flags->open); })) std::atomic_ref(flags->expired).store(1);
}

bool gate::reached() const {
  return eventually([this] { return is_set(words_->entered); });
}

void gate::open() const { std::atomic_ref(words_->open).store(1); }

bool eventually(const std::function<bool()>& condition) {
  const auto end = std::chrono::steady_clock::now() + 20s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(100us);
  }
  return true;
}

bool other_threads_sleep() {
  const std::filesystem::directory_iterator threads("/proc/self/task");
  return std::all_of(begin(threads), end(threads), [](const std::filesystem::path& thread) {
    std::string status;
    std::getline(std::ifstream(thread / "stat"), status);
    return thread.filename() == std::to_string(gettid()) || status.find(") S ") != std::string::npos;
  });
}

bool blocked_threads(const runtime& rt, std::size_t count) {
  return eventually([&] { return rt.stats().threads_blocked == count; });
}

std::optional<error> error_from(const std::function<void()>& call) {
  try {
    call();
  } catch (const error& thrown) {
    return thrown;
  }
  return std::nullopt;
}

errc code_of(const std::function<void()>& call) {
  const std::optional<error> thrown = error_from(call);
  return thrown ? static_cast<errc>(thrown->code().value()) : errc{};
}

std::string text_of(const std::function<void()>& call) {
  const std::optional<error> thrown = error_from(call);
  return thrown ? thrown->what() : "";
}

::testing::AssertionResult contains(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos)
    return ::testing::AssertionSuccess() << text << "\ncontains: " << part;
  return ::testing::AssertionFailure() << text << "\nlacks: " << part;
}

std::vector<word> contents(const buffer<word>& from) {
  const auto lease = from.host_read();
  return {lease.begin(), lease.end()};
}

void assign(const buffer<word>& to, word value) {
  const auto lease = to.host_overwrite();
  std::ranges::fill(lease, value);
}

::testing::AssertionResult all_equal(const buffer<word>& in, word value) {
  const auto lease = in.host_read();
  const word* const wrong = std::ranges::find_if(lease, [&](word each) { return each != value; });
  if (wrong == lease.end()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << "element " << wrong - lease.begin() << " is " << *wrong << ", not " << value;
}

void on_threads(std::size_t count, const std::function<void(std::size_t)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (std::size_t i = 0; i != count; ++i) threads.emplace_back(work, i);
}

std::string placement_name(const ::testing::TestParamInfo<placement>& where) {
  constexpr std::array names{"mirrored", "device", "mapped", "managed", "evictable"};
  return names.at(static_cast<std::size_t>(where.param));
}

}  // namespace tasuki::testing
