#pragma once

#include <concepts>
#include <memory>
#include <source_location>
#include <tasuki/runtime.hpp>
#include <utility>

namespace tasuki {

namespace detail {

class stream_objects;
using object_maker = unique_function<stream, std::shared_ptr<void>&>;

TASUKI_EXPORT std::shared_ptr<stream_objects> make_stream_objects(runtime& rt, object_maker make,
                                                                  std::source_location where);
TASUKI_EXPORT void* object_for(stream_objects* objects, stream where);

}  // namespace detail

/// One `T` for each of the runtime's streams, made when a body first asks for it: a cuBLAS handle, or a
/// workspace. Bodies on one stream never overlap, and neither does their work, so it needs no lock or token.
///
/// A graph's replay uses the addresses that an object had at the capture. So an object that a graph uses must
/// never move or free its memory: give a workspace its full size at the start.
///
/// A copyable, thread-safe handle. Dropping the last never waits: once the jobs that used the objects have
/// finished, a worker destroys them with the runtime's device current. After the runtime has gone, the
/// thread that drops it does.
template <class T>
class per_stream {
 public:
  /// An empty handle. Using it throws `invalid_argument`.
  per_stream() noexcept = default;

  /// `make(stream)` gives a `T`, which need not be movable. It may run on several threads at a time.
  /// It may also run at any time, since queued jobs meet new streams as the load grows.
  template <class F>
    requires std::same_as<std::invoke_result_t<const F&, stream>, T>
  per_stream(runtime& rt, F make, std::source_location where = std::source_location::current()) {
    detail::refuse_null(make, "per_stream", where);
    auto make_shared = [f = std::move(make)](stream on, std::shared_ptr<void>& made) {
      made = std::shared_ptr<T>(new T(f(on)));  // NOLINT(modernize-*)
    };
    state_ = detail::make_stream_objects(rt, {std::in_place, std::move(make_shared)}, where);
  }

  /// Makes them as `T(stream)`.
  explicit per_stream(runtime& rt, std::source_location where = std::source_location::current())
      : per_stream(rt, [](stream on) { return T(on); }, where) {}

  explicit operator bool() const noexcept { return state_ != nullptr; }

  /// The object of a body's stream, for that body and its work. Passes on what `make` throws, and tries again
  /// the next time. Throws `invalid_argument` outside a body of this runtime, and for any other stream.
  ///
  /// A graph's capture ends here if the object has yet to be made. If that capture is broken this throws
  /// `unsupported`, and the graph calls its body again.
  T& operator[](stream where) const { return *static_cast<T*>(detail::object_for(state_.get(), where)); }

 private:
  friend detail::internals;

  std::shared_ptr<detail::stream_objects> state_;
};

}  // namespace tasuki
