#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <source_location>
#include <tasuki/buffer.hpp>
#include <tasuki/job.hpp>
#include <type_traits>
#include <utility>

namespace tasuki {

namespace detail {

class handoff;

// clang-format off
enum class atomic_kind : std::uint8_t {
  inc, set, add, bit_and, bit_or, bit_xor,
  fetch, fetch_inc, fetch_add, fetch_and, fetch_or, fetch_xor, swap, compare_swap,
};
// clang-format on

struct started_atomic {
  job work;
  buffer<std::uint64_t> fetched;  ///< Empty for the kinds before `fetch`.
};

/// `remote_word<T>` without its type.
struct word_ref {
  std::shared_ptr<handoff> window;
  int rank;
  std::size_t offset;
  std::size_t bytes;

  [[nodiscard]] started_atomic start(atomic_kind kind, std::uint64_t operand, std::uint64_t expected,
                                     std::source_location where) const;
};

template <class T>
using bits_of = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

}  // namespace detail

namespace shmem {

/// The job of an atomic that gives the word's earlier value.
template <class T>
class fetched : public job {
 public:
  fetched() noexcept = default;

  /// Waits and throws as `wait` does. The value is in a buffer, so get it before the runtime shuts down.
  [[nodiscard]] T get(std::source_location where = std::source_location::current()) const {
    wait(where);
    return std::bit_cast<T>(static_cast<detail::bits_of<T>>(value_.host_read(where)[0]));
  }

 private:
  friend detail::internals;
  explicit fetched(detail::started_atomic from) noexcept
      : job(std::move(from.work)), value_(std::move(from.fetched)) {}

  buffer<std::uint64_t> value_;
};

/// One element in one process, from `window::at`. A copyable, thread-safe handle.
///
/// Each operation is a job, queued as by `submit`. A process's operations on one window take effect in the
/// order of their calls, and a job that has ended is complete at its target. One that fails or is cancelled
/// fails those behind it, and the window. They throw `invalid_argument` once the window is closed.
///
/// Integers wrap around. `float` and `double` have only `fetch`, `set` and `swap`.
// NOLINTBEGIN(modernize-use-nodiscard): closing the window waits for them
template <class T>
class remote_word {
  static_assert(std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8),
                "remote atomics are for integers of 4 or 8 bytes, float and double");
  using location = std::source_location;
  using kind = detail::atomic_kind;

 public:
  job set(T value, location where = location::current()) const { return start(kind::set, value, where).work; }
  fetched<T> fetch(location where = location::current()) const { return fetching(kind::fetch, {}, where); }
  // NOLINTNEXTLINE(bugprone-exception-escape): it is an atomic exchange, not the swap of two objects
  fetched<T> swap(T value, location where = location::current()) const {
    return fetching(kind::swap, value, where);
  }
  /// Stores `value` if the word is `expected`.
  fetched<T> compare_swap(T expected, T value, location where = location::current()) const {
    return detail::internals::make<fetched<T>>(
        state_.start(kind::compare_swap, bits(integer(value)), bits(expected), where));
  }

  job inc(location where = location::current()) const { return start(kind::inc, integer(1), where).work; }
  fetched<T> fetch_inc(location where = location::current()) const {
    return fetching(kind::fetch_inc, integer(1), where);
  }
  job add(T value, location where = location::current()) const {
    return start(kind::add, integer(value), where).work;
  }
  fetched<T> fetch_add(T value, location where = location::current()) const {
    return fetching(kind::fetch_add, integer(value), where);
  }

  job bit_and(T value, location where = location::current()) const {
    return start(kind::bit_and, integer(value), where).work;
  }
  fetched<T> fetch_and(T value, location where = location::current()) const {
    return fetching(kind::fetch_and, integer(value), where);
  }
  job bit_or(T value, location where = location::current()) const {
    return start(kind::bit_or, integer(value), where).work;
  }
  fetched<T> fetch_or(T value, location where = location::current()) const {
    return fetching(kind::fetch_or, integer(value), where);
  }
  job bit_xor(T value, location where = location::current()) const {
    return start(kind::bit_xor, integer(value), where).work;
  }
  fetched<T> fetch_xor(T value, location where = location::current()) const {
    return fetching(kind::fetch_xor, integer(value), where);
  }

 private:
  friend detail::internals;
  explicit remote_word(detail::word_ref state) noexcept : state_(std::move(state)) {}

  static T integer(T value) noexcept {
    static_assert(std::integral<T>, "float and double have only fetch, set and swap");
    return value;
  }
  static std::uint64_t bits(T value) noexcept { return std::bit_cast<detail::bits_of<T>>(value); }

  detail::started_atomic start(kind what, T value, location where) const {
    return state_.start(what, bits(value), 0, where);
  }
  fetched<T> fetching(kind what, T value, location where) const {
    return detail::internals::make<fetched<T>>(start(what, value, where));
  }

  detail::word_ref state_;
};
// NOLINTEND(modernize-use-nodiscard)

}  // namespace shmem
}  // namespace tasuki
