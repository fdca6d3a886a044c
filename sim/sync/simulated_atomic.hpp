#pragma once

#include <atomic>
#include <cstring>

#include "machine/scheduler.hpp"

namespace sim {

/// A `std::atomic` whose every operation is a step. All are sequentially consistent, whatever order they name.
template <class T>
class atomic {
  using order = std::memory_order;

 public:
  constexpr atomic() noexcept = default;
  constexpr atomic(T value) noexcept : value_(value) {}
  atomic(const atomic&) = delete;
  atomic& operator=(const atomic&) = delete;

  T load(order = {}) const noexcept {
    before_access(this);
    return value_;
  }
  operator T() const noexcept { return load(); }

  T exchange(T value, order = {}) noexcept {
    return update([&](T) { return value; });
  }
  void store(T value, order = {}) noexcept { exchange(value); }
  T operator=(T value) noexcept {  // NOLINT(misc-unconventional-assign-operator): as in the standard
    store(value);
    return value;
  }

  bool compare_exchange_strong(T& expected, T value, order = {}, order = {}) noexcept {
    const T found = update([&](T old) { return same(old, expected) ? value : old; });
    if (same(found, expected)) return true;
    expected = found;
    return false;
  }
  bool compare_exchange_weak(T& expected, T value, order = {}, order = {}) noexcept {
    return compare_exchange_strong(expected, value);
  }

  T fetch_add(T amount, order = {}) noexcept {
    return update([&](T old) { return static_cast<T>(old + amount); });
  }
  T fetch_sub(T amount, order = {}) noexcept {
    return update([&](T old) { return static_cast<T>(old - amount); });
  }
  T fetch_or(T bits, order = {}) noexcept {
    return update([&](T old) { return static_cast<T>(old | bits); });
  }
  T fetch_and(T bits, order = {}) noexcept {
    return update([&](T old) { return static_cast<T>(old & bits); });
  }

  T operator+=(T amount) noexcept { return static_cast<T>(fetch_add(amount) + amount); }
  T operator-=(T amount) noexcept { return static_cast<T>(fetch_sub(amount) - amount); }
  T operator|=(T bits) noexcept { return static_cast<T>(fetch_or(bits) | bits); }
  T operator&=(T bits) noexcept { return static_cast<T>(fetch_and(bits) & bits); }
  T operator++() noexcept { return *this += 1; }
  T operator--() noexcept { return *this -= 1; }
  T operator++(int) noexcept { return fetch_add(1); }
  T operator--(int) noexcept { return fetch_sub(1); }

  /// For the futex, which must look and fall asleep in one step.
  [[nodiscard]] T peek() const noexcept { return value_; }

 private:
  static bool same(const T& first, const T& second) noexcept {
    // NOLINTNEXTLINE(bugprone-*): it compares the bits, as the hardware does, also of a pointer
    return std::memcmp(&first, &second, sizeof(T)) == 0;
  }

  template <class Change>
  T update(Change change) noexcept {
    before_access(this);
    const T old = value_;
    value_ = change(old);
    if (!same(old, value_)) after_change();
    return old;
  }

  T value_{};
};

}  // namespace sim
