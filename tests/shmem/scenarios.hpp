#pragma once

// What a world must do on any fabric. Every process calls each of these.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <limits>
#include <tasuki/shmem.hpp>
#include <thread>
#include <vector>

namespace tasuki::testing {

inline int next_rank(const shmem::world& world) { return (world.rank() + 1) % world.size(); }

/// Each process works on its neighbour's middle word. The values use the top bits and carry across the middle
/// ones, and no job is waited for until all are queued.
template <class T>
void expect_each_atomic(shmem::world& world) {
  constexpr T most = std::numeric_limits<T>::max();
  const auto three = world.make_buffer<T>(3);
  auto window = world.open(three);
  const shmem::remote_word<T> target = window.at(next_rank(world), 1);

  std::vector<shmem::fetched<T>> found;
  std::vector<T> wanted;
  T model = 0;
  const auto step = [&](const shmem::fetched<T>& fetching, T after) {
    found.push_back(fetching);
    wanted.push_back(std::exchange(model, after));
  };
  step(target.swap(most), most);
  target.set(model = most / 4);
  step(target.fetch(), model);
  if constexpr (std::integral<T>) {
    target.inc();
    ++model;
    step(target.fetch_inc(), model + 1);
    target.add(most / 2 - 9);
    model += most / 2 - 9;
    step(target.fetch_add(static_cast<T>(-5)), model - 5);
    target.bit_and(most / 3);
    model &= most / 3;
    step(target.fetch_or(most / 7), model | (most / 7));
    target.bit_xor(static_cast<T>(-77));
    model ^= static_cast<T>(-77);
    step(target.fetch_and(static_cast<T>(~(most / 11))), model & static_cast<T>(~(most / 11)));
    target.bit_or(most / 13);
    model |= most / 13;
    step(target.fetch_xor(most / 17), model ^ (most / 17));
    step(target.compare_swap(model ^ (most / 2 + 1), 1), model);
    step(target.compare_swap(model, most / 19), most / 19);
  }
  window.close();

  std::vector<T> values(found.size());
  std::ranges::transform(found, values.begin(), [](const auto& each) { return each.get(); });
  EXPECT_TRUE(values == wanted) << std::source_location::current().function_name();
  EXPECT_TRUE(std::ranges::equal(three.host_read(), std::array<T, 3>{0, model, 0}))
      << std::source_location::current().function_name();
}

inline void expect_each_ticket_once(shmem::world& world, std::size_t threads, std::size_t draws) {
  const std::size_t total = static_cast<std::size_t>(world.size()) * threads * draws;
  const auto counts = world.make_buffer<unsigned>(total + 1);  // the last is the counter
  {
    const auto window = world.open(counts);
    const auto draw = [&] {
      for (std::size_t i = 0; i != draws; ++i) window.at(0, window.at(0, total).fetch_inc().get()).inc();
    };
    std::vector<std::jthread> drawing(threads);
    for (std::jthread& each : drawing) each = std::jthread(draw);
  }
  std::vector<unsigned> wanted(total + 1, world.rank() == 0 ? 1 : 0);
  wanted.back() *= static_cast<unsigned>(total);
  EXPECT_TRUE(std::ranges::equal(counts.host_read(), wanted));
}

}  // namespace tasuki::testing
