#pragma once

#include <span>

namespace sim {

/// A small program. The seed decides its calls and its limits, as well as its schedule.
struct scenario {
  const char* name;
  void (*run)();
};

std::span<const scenario> scenarios();

}  // namespace sim
