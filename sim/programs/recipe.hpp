#pragma once

// Random calls, and threads that make them.

#include <cstddef>
#include <functional>
#include <vector>

#include "programs/world.hpp"

namespace sim {

struct recipe {
  std::vector<verb> verbs;
  std::size_t threads = 0;     ///< 0 for two to four.
  std::size_t most_calls = 3;  ///< For each thread.

  // Each is the percentage of calls that have it.
  std::size_t short_limits = 0;
  std::size_t stop_tokens = 0;
  std::size_t cancels = 0;
  std::size_t tries = 10;
  std::size_t throws = 4;
  std::size_t follows = 10;
};

/// None, one within a spin, one that ends in a sleep, or one that outlasts a round of polling.
nanoseconds draw_time();

call draw_call(const recipe& from, std::size_t buffers);

/// Runs the recipe's threads, and `beside` on one more.
void run_recipe(world& in, const recipe& from, const std::function<void()>& beside = {});

}  // namespace sim
