#pragma once

// Each schedule is a process of its own, with its own singletons, so that it can be repeated alone.

#include <cstdint>

namespace sim {

/// Runs `main` in one schedule. Fails if that leaves a thread or a block of the heap behind.
void run_process(std::uint64_t seed, void (*main)());

/// Lets the workers run what is left, and ends them.
void stop_workers();

struct object_kind {
  void* (*make)();
  void (*destroy)(void* object);
};

template <class T>
inline constexpr object_kind kind_of{[]() -> void* { return static_cast<void*>(new T()); },
                                     [](void* object) { delete static_cast<T*>(object); }};

/// The one object of that kind, which is made at its first use.
void* of_process(const object_kind& kind);
void* of_thread(const object_kind& kind);

}  // namespace sim
