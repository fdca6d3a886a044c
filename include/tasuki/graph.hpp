#pragma once

#include <cstddef>
#include <memory>
#include <source_location>
#include <tasuki/detail/graph_key.hpp>
#include <tasuki/detail/null_function.hpp>
#include <tasuki/per_stream.hpp>
#include <tasuki/runtime.hpp>
#include <tuple>
#include <type_traits>
#include <utility>

namespace tasuki {

struct graph_options {
  /// Executables kept for each stream, 1 to 4,096. The one used longest ago gives way.
  std::size_t max_cached = 64;
};

namespace detail {

class graph_cache;

TASUKI_EXPORT std::shared_ptr<graph_cache> make_graph_cache(runtime& rt, const graph_options& settings,
                                                            std::source_location where);

/// Throws `invalid_argument` unless the cache belongs to the runtime of the call.
TASUKI_EXPORT void check_graph(const graph_cache* cache, const call& request);

/// Enqueues what `body` would, given that equal keys mean equal work.
TASUKI_EXPORT void enqueue_graph(graph_cache* cache, stream where, const graph_key& key,
                                 const borrowed_body& body);

/// The body of one job of a `graph`.
template <class Graph, class... Values>
struct graph_call {
  Graph of;
  std::tuple<Values...> values;

  void check(const call& request) const { check_graph(of.state_.get(), request); }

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
/// stream, a span per access, and then the values. Those are plain data, `per_stream` handles, or pointers to
/// a graph or a `per_stream`. A stream replays a capture only for the very same addresses, sizes, values and
/// handles, and captures again for others. Nothing can see a change in a global that the body reads,
/// or in pinned or managed memory that it reads on the host.
///
/// Values are compared byte by byte, so padding in a struct can make equal ones miss. Numbers convert as in a
/// function call, but nothing goes through a constructor or a conversion operator. A pointer must stay valid
/// until the job ends. The CPU backend captures and replays too.
///
/// A job runs as plain launches if a value points to ordinary host memory. So does the rest of a body that uses
/// a default stream, calls a `try_` verb, or uses a graph or `per_stream` that is not among its values. Where a
/// capture breaks, nothing of it runs, and the body is called a second time for plain launches.
///
/// A synchronisation, `cudaMalloc` or exception breaks a capture. So do `cudaLaunchHostFunc` and a copy to or
/// from pageable memory, since a replay could find their memory gone. The library may throw through a body
/// whose capture is broken, so do not make it `noexcept`. After each fallback captures are tried more rarely,
/// down to one job in 1,024.
///
/// A body is captured again if the memory of its copies or fills was freed, or if the driver refuses the
/// replay. That happens in every job if it does not free what it takes with `cudaMallocAsync`.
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
      : body_(body), watch_its_module_(detail::watch_module) {
    detail::refuse_null(body, "graph", where);
    state_ = detail::make_graph_cache(rt, settings, where);
  }

  explicit operator bool() const noexcept { return state_ != nullptr; }

  /// The body of one job, with copies of these values. A verb refuses it with `invalid_argument` if the graph
  /// is empty or another runtime's. Another body may also call it, with its own stream and spans, except in
  /// `launch_on`. A wrong graph then throws in that body and fails its job, as it does inside a
  /// `std::function`.
  template <class... Values>
  [[nodiscard]] detail::graph_call<graph, Values...> operator()(Values... values) const {
    static_assert(!(std::is_same_v<Values, stream> || ...),
                  "the values come first: pipeline(gain)(s, in, out)");
    return {*this, {std::move(values)...}};
  }

 private:
  friend detail::internals;
  template <class, class...>
  friend struct detail::graph_call;

  template <class... Arguments>
  static constexpr bool takes = std::is_invocable_v<void(Parameters...), const Arguments&...>;

  void enqueue(stream where, const std::remove_cvref_t<Parameters>&... arguments) const {
    detail::graph_key key;
    (key.add(arguments), ...);
    auto call = [&](stream on, const detail::view* /*views*/) {
      watch_its_module_();
      body_(on, arguments...);
    };
    detail::enqueue_graph(state_.get(), where, key, detail::borrowed_body::of(call));
  }

  void (*body_)(stream, Parameters...) = nullptr;
  void (*watch_its_module_)() = nullptr;
  std::shared_ptr<detail::graph_cache> state_;
};

template <class F>
graph(runtime&, F, const graph_options& = {}) -> graph<typename detail::signature_of<F>::type>;

template <class Signature>
inline constexpr bool detail::makes_bodies<graph<Signature>> = true;

}  // namespace tasuki
