#pragma once

// What a graph's arguments say about the work that its body will enqueue.

#include <cstring>
#include <string>
#include <tasuki/detail/job_values.hpp>
#include <tasuki/device_span.hpp>
#include <tasuki/per_stream.hpp>
#include <type_traits>
#include <vector>

namespace tasuki {

template <class Signature>
class graph;

namespace detail {

/// True for the handles that a graph's body may use and still be replayed.
template <class T>
inline constexpr bool is_keyed_handle = false;
template <class T>
inline constexpr bool is_keyed_handle<per_stream<T>> = true;
template <class Signature>
inline constexpr bool is_keyed_handle<graph<Signature>> = true;

struct graph_key {
  std::string bytes;
  std::vector<const void*> addresses;  ///< All in the values that may be one.
  std::vector<const void*> handles;    ///< What the graphs and `per_stream`s among them stand for.

  template <class T>
  void add(const T& value) {
    static_assert(
        plain_value<T>,
        "a graph compares its arguments byte by byte, so pass plain values and no view of host data; a "
        "range of buffers is a std::vector of spans");
    if constexpr (std::is_pointer_v<T> && is_keyed_handle<std::remove_cv_t<std::remove_pointer_t<T>>>) {
      add_handle(value != nullptr ? internals::of(*value).get() : nullptr);
    } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      append(value);
    } else {
      append(value);
      const std::size_t begin = bytes.size() - sizeof(T);  // NOLINT(bugprone-sizeof-expression)
      // A packed struct can have a pointer at any offset.
      constexpr std::size_t step = alignof(T) < alignof(void*) ? alignof(T) : alignof(void*);
      for (std::size_t at = begin; at + sizeof(void*) <= bytes.size(); at += step)
        std::memcpy(static_cast<void*>(&addresses.emplace_back()), &bytes[at], sizeof(void*));
    }
  }

  template <class T>
  void add(const device_span<T>& span) {
    append(span);
  }

  template <class T>
  void add(const std::vector<device_span<T>>& spans) {
    append(spans.size());
    for (const device_span<T>& each : spans) append(each);
  }

  template <class T>
  void add(const per_stream<T>& objects) {
    add_handle(internals::of(objects).get());
  }

 private:
  template <class T>
  void append(const T& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  }

  void add_handle(const void* state) {
    append(state);
    handles.push_back(state);
  }
};

}  // namespace detail
}  // namespace tasuki
