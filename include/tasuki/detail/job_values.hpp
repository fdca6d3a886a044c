#pragma once

// What the compiler can check about the calls of a `graph` or `batch_kind`, whose values are used later.

#include <functional>
#include <initializer_list>
#include <ranges>
#include <tasuki/stream.hpp>
#include <type_traits>

namespace tasuki::detail {

/// True for a `graph` or `batch_kind`, which take any arguments and so would pass for a body that does nothing.
template <class T>
inline constexpr bool makes_bodies = false;

/// True for what a call of a `graph` gives, and of a `batch_kind`.
template <class T>
inline constexpr bool is_graph_call = false;
template <class T>
inline constexpr bool is_batched = false;

/// For what a body returns, which is ignored.
template <class Returned>
constexpr bool check_returned() {
  static_assert(!is_graph_call<std::decay_t<Returned>> && !is_batched<std::decay_t<Returned>>,
                "a job that a body returns would never run: give it to the verb, or call a graph's with the "
                "stream and spans, as in pipeline(gain)(s, in, out)");
  return true;
}

template <class T>
inline constexpr bool is_host_view = std::ranges::borrowed_range<T> || std::is_same_v<T, const char*>;
template <class T>
inline constexpr bool is_host_view<std::initializer_list<T>> = true;
template <class T>
inline constexpr bool is_host_view<std::reference_wrapper<T>> = true;

/// What may be kept for later as a job's value, and handed to a kernel.
template <class T>
concept plain_value = std::is_trivially_copyable_v<T> && !is_host_view<T> && !std::is_same_v<T, stream>;

/// Allows only the conversions that are built into the language, by using up the one of a user's. An
/// unconstrained constructor template still gets past it.
template <class Value>
struct only {
  operator Value() const;
};

/// Stands for a value in asking whether it fits a parameter or member. It is converted when its job runs, and a
/// constructor or proxy would then read what the value refers to too late.
template <class Value>
using kept_value =
    std::conditional_t<std::is_class_v<Value> || std::is_union_v<Value> || std::is_pointer_v<Value>,
                       only<Value>, Value>;

}  // namespace tasuki::detail
