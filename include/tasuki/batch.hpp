#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <ranges>
#include <source_location>
#include <string>
#include <tasuki/detail/batched_call.hpp>
#include <tasuki/detail/end_signal.hpp>
#include <tasuki/runtime.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace tasuki {

struct batch_options {
  /// Shown in NVTX ranges, and in an error that fails a whole batch.
  std::string name{};
  /// Jobs in one batch, 1 to 65,536.
  std::size_t max_size = 256;
  /// How long a ready job may wait for others while the batch is not full, up to an hour. Urgent and
  /// launched jobs do not. `shutdown` ends the delay, but a full queue or a call that waits for the job does
  /// not. If the oldest job is cancelled or expires, the others may still leave when its delay ends.
  std::chrono::microseconds max_delay{0};
};

namespace detail {

/// True for a function that takes an `end_signal` after its batch.
template <class F>
inline constexpr bool signals_its_end = false;

/// A batch with its type removed.
struct TASUKI_EXPORT batch_view {
  const void* items;
  std::size_t size;
  end_signal signal;
  std::vector<std::pair<std::size_t, std::exception_ptr>> failed{};

  void fail(std::size_t index, std::exception_ptr cause);
};

struct batch_function {
  unique_function<stream, batch_view&> call;
  std::size_t item_bytes;
  bool signals;
  bool is_serial = false;  ///< Its calls share one lock, so a second batch at once would only split the jobs.
};

template <class T>
class shares;
using kind_handle = std::shared_ptr<const shares<batcher>>;

TASUKI_EXPORT kind_handle make_batcher(runtime& rt, batch_function function, const batch_options& settings,
                                       std::source_location where);

/// A reference for one job, from a count that few other threads change. Null for an empty handle.
TASUKI_EXPORT std::shared_ptr<batcher> share_of(const kind_handle& kind) noexcept;

}  // namespace detail

/// The jobs that leave together: a contiguous range in host memory, never empty, and valid only until the
/// kind's function returns. No two of them conflict. Not thread-safe.
template <class Item>
class batch {
 public:
  [[nodiscard]] std::size_t size() const noexcept { return state_->size; }
  [[nodiscard]] const Item* begin() const noexcept { return static_cast<const Item*>(state_->items); }
  [[nodiscard]] const Item* end() const noexcept { return begin() + size(); }
  const Item& operator[](std::size_t index) const noexcept { return begin()[index]; }

  /// Ends that one job as if its body had thrown `cause`, so even a `droppable` one marks its outputs. It stays
  /// in the range, and a second cause replaces the first. Throws `invalid_argument` for an index out of range
  /// or a null `cause`.
  void fail(std::size_t index, std::exception_ptr cause) const { state_->fail(index, std::move(cause)); }

  /// The same with a copy of `cause`, as `throw` would make one. In a handler, pass `std::current_exception()`.
  template <std::derived_from<std::exception> Exception>
  void fail(std::size_t index, const Exception& cause) const {
    static_assert(!std::is_same_v<Exception, std::exception>,
                  "a copy would lose the exception's type and message: pass std::current_exception()");
    fail(index, std::make_exception_ptr(cause));
  }

 private:
  friend detail::internals;
  explicit batch(detail::batch_view& state) noexcept : state_(&state) {}

  detail::batch_view* state_;
};

/// A kind of job whose ready instances, from all threads, leave in one launch. `Item` describes one job: a
/// struct with a `device_span` per access and then its values, as in
/// `rt.with(reads(in), overwrites(out)).submit(kind(gain))`. Each is an ordinary job, with its own place
/// in the order, handle, time limit and error. A token needs no member.
/// Values must have just the members' types. What a pointer among them points to is not copied.
///
/// The member for a range of buffers is a `device_span<const device_span<T>>`, or a `std::span` of the same.
/// That table is in pinned memory, which both the kind's function and its kernels may read. It takes 16 bytes
/// for each buffer until the job ends, and the call gets them as `make_buffer` would.
///
/// Launched and submitted jobs never share a batch. Launched jobs leave on a caller's thread:
///
///  - Up to three callers run the function at once. Later ones leave together when one of those returns, or
///    when a time limit passes. That wait fails no job, and a stop request does not end it.
///  - A job leaves alone and at once if it is urgent or a `try_launch`, if `max_size` is 1, or if earlier work
///    of its thread or on its buffers is still running.
///  - The callers of a batch that fails share one exception object.
///
/// Submitted jobs can expire or be cancelled until they leave:
///
///  - A full batch leaves at once. A partial one leaves after `max_delay`, once no other partial batch is being
///    launched and at most three are on the device. With 32 jobs or more it needs only a free dispatcher, and
///    at most seven others in launch and seven on the device.
///  - Urgent jobs leave in batches of their own. So do jobs that follow work still on the device, and such a
///    batch waits there for all that any of them follows. `when_ready` keeps a job out of it.
///  - Conflicting jobs leave in order, each after a delay of its own.
///
/// For `mirrored` buffers a batch uploads in one driver call, and downloads written ranges of up to 64 KiB
/// unasked. For that it may give a small buffer its pinned side, so make intermediate results `device`.
///
/// A copyable, thread-safe handle. Jobs and saved calls keep their kind. Its function is destroyed on a worker
/// once none of these is left, or after the runtime has gone by the thread that drops it.
template <class Item>
class batch_kind {
  static_assert(std::is_aggregate_v<Item> && std::is_trivially_copyable_v<Item> &&
                    alignof(Item) <= alignof(std::max_align_t) && detail::holds_no_reference<Item>,
                "a batch's item is a plain struct of device spans and trivially copyable values, with no "
                "reference, no alignment beyond std::max_align_t, and no const member if it has a base");

 public:
  /// An empty handle. Submitting a job of it, or of another runtime's kind, throws `invalid_argument`.
  batch_kind() noexcept = default;

  /// `launch_all(stream, batch<Item>)` is a body for many jobs at once, and follows a body's rules. It may run
  /// on several threads at a time. If it throws or gets a launch wrong, the whole batch fails. Throws
  /// `invalid_argument` for an option out of range.
  template <class F>
  batch_kind(runtime& rt, F launch_all, const batch_options& settings = {},
             std::source_location where = std::source_location::current()) {
    constexpr bool fits = std::invocable<const F&, stream, batch<Item>>;
    static_assert(fits,
                  "a kind's function takes a stream and a batch of its items, and is not mutable; wrap one "
                  "that does a single job in per_block");
    detail::refuse_null(launch_all, "batch_kind", where);
    if constexpr (fits) {
      state_ = detail::make_batcher(
          rt, {{std::in_place, typed<F>{std::move(launch_all)}}, sizeof(Item), detail::signals_its_end<F>},
          settings, where);
    }
  }

  explicit operator bool() const noexcept { return state_ != nullptr; }

  /// What to give `submit`, `launch` or their `try_` forms: one job with these values. The call may be
  /// saved, and used any number of times by any thread.
  template <class... Values>
  [[nodiscard]] detail::batched_call<Item, Values...> operator()(Values... values) const {
    return {detail::share_of(state_), {values...}};
  }

 private:
  template <class F>
  struct typed {
    F f;
    void operator()(stream where, detail::batch_view& jobs) const {
      detail::watch_module();
      if constexpr (detail::signals_its_end<F>) {
        f(where, detail::internals::make<batch<Item>>(jobs), jobs.signal);
      } else {
        static_assert(detail::check_returned<std::invoke_result_t<const F&, stream, batch<Item>>>());
        static_cast<void>(f(where, detail::internals::make<batch<Item>>(jobs)));
      }
    }
  };

  detail::kind_handle state_;
};

template <class Item>
inline constexpr bool detail::makes_bodies<batch_kind<Item>> = true;

}  // namespace tasuki

/// A batch owns nothing. Saying so also keeps it from being a graph's value, where its address would be the
/// key.
template <class Item>
inline constexpr bool std::ranges::enable_borrowed_range<tasuki::batch<Item>> = true;
