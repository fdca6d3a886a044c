#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <source_location>
#include <tasuki/runtime.hpp>
#include <type_traits>
#include <utility>

namespace tasuki {

namespace detail {

using member_maker = unique_function<std::size_t, std::shared_ptr<void>&>;

TASUKI_EXPORT std::shared_ptr<member_pool> make_pool(runtime& rt, std::size_t count, const member_maker& make,
                                                     std::source_location where);

}  // namespace detail

/// A few expensive objects that are all alike, such as inference contexts, of which a job takes any that is
/// free: `rt.with(one_of(contexts), reads(frame)).submit([](stream s, context& mine, auto pixels) { ... })`.
///
/// A member serves one job at a time, until that job's work has ended on the device. The job picks it once the
/// jobs before it have finished on the device, as with `when_ready`, and runs on an idle stream. If none is
/// free it waits on the host, in turn, where it can expire or be cancelled. `launch` blocks for both, and
/// `try_launch` says `busy`. A job that fails gives its member back as it is.
///
/// A copyable, thread-safe handle. Dropping the last never waits: once the pool's jobs have ended, a worker
/// destroys the members with the runtime's device current. After the runtime has gone, the thread that drops it
/// does.
template <class T>
class pool {
 public:
  /// An empty handle. Using it in a call throws `invalid_argument`.
  pool() noexcept = default;

  /// Calls `make(index)` for each of 1 to 4,096 members, now and on this thread, and passes on what it throws.
  /// `T` need not be movable. Throws `invalid_argument` for a count out of range.
  template <class F>
  pool(runtime& rt, std::size_t count, F make, std::source_location where = std::source_location::current()) {
    constexpr bool fits = std::is_invocable_r_v<T, F&, std::size_t>;
    static_assert(fits, "a pool's factory takes a std::size_t, and returns a member");
    detail::refuse_null(make, "pool", where);
    if constexpr (fits) {
      const auto make_shared = [&make](std::size_t index, std::shared_ptr<void>& made) {
        made = std::shared_ptr<T>(new T(std::invoke(make, index)));  // NOLINT(modernize-*)
      };
      state_ = detail::make_pool(rt, count, {std::in_place, make_shared}, where);
    }
  }

  explicit operator bool() const noexcept { return state_ != nullptr; }

 private:
  friend detail::internals;

  std::shared_ptr<detail::member_pool> state_;
};

/// The job has one member to itself, and gets it as a `T&` in this place among its arguments. A plain `auto`
/// there would copy it. It is for `launch`, `submit`, `on_host` and their `try_` forms, once in a call, and not
/// with a graph or a batch kind.
template <class T>
[[nodiscard]] detail::member_access<T> one_of(const pool<T>& members) {
  return {detail::internals::of(members)};
}

}  // namespace tasuki
