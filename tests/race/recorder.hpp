#pragma once

#include <gtest/gtest.h>

#include <map>
#include <vector>

#include "race/analysis.hpp"

namespace tasuki::race::testing {

/// An analysis, with all that it has said.
class recorder final : listener {
 public:
  static constexpr byte_range device_memory{0x10000, 0x20000};
  static constexpr byte_range pinned_memory{0x20000, 0x30000};

  recorder() {
    checker.allocate({device_memory, memory_kind::device});
    checker.allocate({pinned_memory, memory_kind::pinned});
  }

  static origin_ptr named(std::string name, work_kind kind = work_kind::kernel) {
    return std::make_shared<const origin>(origin{.kind = kind, .name = std::move(name)});
  }

  operation_ptr begin(handle stream, const origin_ptr& by, std::shared_ptr<const body> in = nullptr) {
    return checker.begin(known(stream), by, std::move(in));
  }

  operation_ptr run(handle stream, footprint touched, work_kind kind = work_kind::kernel) {
    operation_ptr work = begin(stream, named("work", kind));
    checker.describe(work, std::move(touched));
    return work;
  }

  void synchronise(handle stream) {
    checker.order().host_waits(checker.order().ahead_of(known(stream)));
    checker.settle();
  }

  handle known(handle stream) {
    if (!checker.order().knows(stream)) checker.order().add_stream(stream, {stream_kind::non_blocking, 1});
    return stream;
  }

  [[nodiscard]] std::vector<finding_kind> kinds() const {
    std::vector<finding_kind> all;
    all.reserve(findings.size());
    for (const finding& each : findings) all.push_back(each.kind);
    return all;
  }

  analysis checker{*this};
  std::vector<finding> findings;
  std::map<gap, int> gaps;
  std::vector<std::pair<byte_range, bool>> guards;

 private:
  void found(finding made) override { findings.push_back(std::move(made)); }
  void skipped(gap why) override { ++gaps[why]; }
  void guard(byte_range bytes, bool device_writes) override { guards.emplace_back(bytes, device_writes); }
  void unguard(byte_range bytes, bool device_writes) override {
    const auto held = std::ranges::find(guards, std::pair(bytes, device_writes));
    ASSERT_NE(held, guards.end());
    guards.erase(held);
  }
};

}  // namespace tasuki::race::testing
