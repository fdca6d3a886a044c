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
  std::size_t urgent = 8;
  std::size_t pooled = 80;  ///< Of those that can, in a world that has a pool.
};

/// None, one within a spin, one that ends in a sleep, or one that outlasts a round of polling.
nanoseconds draw_time();

word draw_salt();
mode draw_mode();
/// Any run of a buffer's cells, now and then all of them or none.
access draw_slice(std::size_t buffer, mode how, std::size_t cells);

/// The verbs that name buffers and do work, the common ones twice.
std::vector<verb> all_verbs();

call draw_call(const recipe& from, const world& in);
/// With these accesses, which must suit all the recipe's verbs, and without the pool.
call draw_call(const recipe& from, std::vector<access> accesses);

/// Runs the recipe's threads, and `beside` on one more.
void run_recipe(world& in, const recipe& from, const std::function<void()>& beside = {});

/// The same in a world of its own.
void run_alone(const recipe& from, const setup& asked = {});

void hold_lease(world& in, const access& held, std::function<void()> meanwhile);

}  // namespace sim
