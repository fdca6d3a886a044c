#pragma once

#include <array>
#include <atomic>
#include <string>
#include <tasuki/check.hpp>

namespace tasuki::testing {

inline constexpr options checked{.max_streams = 5, .max_jobs_per_stream = 16, .check = true};

/// Counts findings for a scope and keeps the first. It allocates nothing, since some come in a signal handler.
class findings {
 public:
  findings() {
    check::on_finding([this](const check::finding& found) {
      if (count_.load() == 0) {
        kind_ = found.what;
        length_ = found.text.copy(text_.data(), text_.size());
      }
      ++count_;
    });
  }
  findings(const findings&) = delete;
  findings& operator=(const findings&) = delete;
  ~findings() { check::on_finding({}); }

  [[nodiscard]] int count() const { return count_.load(); }

  /// The first one's text if it is of this kind.
  [[nodiscard]] std::string first(check::finding::kind wanted) const {
    return count() != 0 && kind_ == wanted ? std::string(text_.data(), length_) : "no such finding";
  }

 private:
  std::atomic<int> count_{0};
  check::finding::kind kind_{};
  std::array<char, 2048> text_{};
  std::size_t length_ = 0;
};

}  // namespace tasuki::testing
