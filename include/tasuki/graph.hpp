#pragma once

#include <cstddef>
#include <memory>
#include <source_location>
#include <string>
#include <tasuki/detail/null_function.hpp>
#include <tasuki/per_stream.hpp>
#include <tasuki/runtime.hpp>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace tasuki {

struct graph_options {
  /// Executables kept for each stream, 1 to 4,096. The one used longest ago gives way.
  std::size_t max_cached = 64;
};

namespace detail {

class graph_cache;

std::shared_ptr<graph_cache> make_graph_cache(runtime& rt, const graph_options& settings,
                                              std::source_location where);

/// Throws `invalid_argument` unless the cache belongs to the runtime of the call.
void check_graph(const graph_cache* cache, const call& request);

/// Enqueues what `body` would, given that equal keys mean equal work.
void enqueue_graph(graph_cache* cache, stream where, const std::string& key, const borrowed_body& body);

template <class T>
void append_to_key(std::string& key, const T& argument) {
  static_assert(plain_value<T>,
                "a graph compares its arguments byte by byte, so pass plain values and no view of host data; a "
                "range of buffers is a std::vector of spans");
  key.append(reinterpret_cast<const char*>(&argument), sizeof(T));  // NOLINT(bugprone-sizeof-expression)
}

template <class T>
void append_to_key(std::string& key, const std::vector<device_span<T>>& spans) {
  append_to_key(key, spans.size());
  for (const device_span<T>& each : spans) append_to_key(key, each);
}

template <class T>
void append_to_key(std::string& key, const per_stream<T>& objects) {
  append_to_key(key, internals::of(objects).get());
}

/// The body of one job of a `graph`.
template <class Graph, class... Values>
struct graph_call {
  Graph of;
  std::tuple<Values...> values;

  void check(const call& request) const { check_graph(of.cache_.get(), request); }

  template <class... Spans>
  void operator()(stream where, const Spans&... spans) const {
    constexpr bool fits = Graph::template takes<Spans..., kept_value<Values>...>;
    static_assert(
        fits,
        "a graph's body must take a stream, a device_span per access and then the values; reads give const "
        "elements, tokens give nothing, and a struct or pointer takes no user-defined conversion");
    if constexpr (fits)
      std::apply([&](const Values&... each) { of.enqueue(where, spans..., each...); }, values);
  }
};

template <class Graph, class... Values>
inline constexpr bool is_graph_call<graph_call<Graph, Values...>> = true;

template <class... Parameters>
auto without_noexcept(void (*)(Parameters...)) -> void (*)(Parameters...);

template <class F>
struct signature_of {
  static_assert(
      requires(F f) { without_noexcept(+f); },
      "a graph's body returns nothing and has no captures and no auto parameters: pass its values as "
      "arguments");
  using type = std::remove_pointer_t<decltype(without_noexcept(+std::declval<F>()))>;
};

}  // namespace detail

template <class Signature>
class graph {
  static_assert(!std::is_same_v<Signature, Signature>,
                "a graph's body returns nothing, and takes a tasuki::stream first, by value");
};

/// A body of many launches that is captured once, and then replayed in one driver call:
/// `rt.with(reads(in), overwrites(out)).launch(pipeline(gain))`, or likewise with `submit`.
///
/// The body is a function or a lambda without captures. Its work must follow from its arguments alone: a
/// stream, a span per access, and then the values, which are plain data or `per_stream` handles. A stream
/// replays a capture only for the very same addresses, sizes and values, and captures again for others. Nothing
/// sees a change in a global, in a `per_stream` object or in host memory behind a pointer. Where a capture
/// breaks, the body is called a second time for plain launches.
///
/// A copyable, thread-safe handle. It may be dropped while its jobs run.
template <class... Parameters>
class graph<void(stream, Parameters...)> {
 public:
  /// An empty handle.
  graph() noexcept = default;

  /// Throws `invalid_argument` for a null body or an option out of range.
  graph(runtime& rt, void (*body)(stream, Parameters...), const graph_options& settings = {},
        std::source_location where = std::source_location::current())
      : body_(body), last_error_(detail::last_error_here) {
    detail::refuse_null(body, "graph", where);
    cache_ = detail::make_graph_cache(rt, settings, where);
  }

  explicit operator bool() const noexcept { return cache_ != nullptr; }

  /// The body of one job, with copies of these values. A verb refuses it with `invalid_argument` if the graph
  /// is empty or another runtime's. Another body may also call it, with its own stream and spans, except in
  /// `launch_on`.
  template <class... Values>
  [[nodiscard]] detail::graph_call<graph, Values...> operator()(Values... values) const {
    static_assert(!(std::is_same_v<Values, stream> || ...),
                  "the values come first: pipeline(gain)(s, in, out)");
    return {*this, {std::move(values)...}};
  }

 private:
  template <class, class...>
  friend struct detail::graph_call;

  template <class... Arguments>
  static constexpr bool takes = std::is_invocable_v<void(Parameters...), const Arguments&...>;

  void enqueue(stream where, const std::remove_cvref_t<Parameters>&... arguments) const {
    std::string key;
    (detail::append_to_key(key, arguments), ...);
    auto call = [&](stream on, const detail::view* /*views*/) { body_(on, arguments...); };
    detail::enqueue_graph(cache_.get(), where, key, detail::borrowed_body::of(call, last_error_));
  }

  void (*body_)(stream, Parameters...) = nullptr;
  detail::last_error_reader last_error_ = nullptr;
  std::shared_ptr<detail::graph_cache> cache_;
};

template <class F>
graph(runtime&, F, const graph_options& = {}) -> graph<typename detail::signature_of<F>::type>;

template <class Signature>
inline constexpr bool detail::makes_bodies<graph<Signature>> = true;

}  // namespace tasuki
