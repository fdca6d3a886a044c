#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <memory>
#include <source_location>
#include <string>
#include <tasuki/buffer.hpp>
#include <tasuki/options.hpp>
#include <tasuki/request.hpp>
#include <tasuki/statistics.hpp>
#include <type_traits>
#include <utility>

namespace tasuki {

namespace detail {

/// For a default argument. nvcc 13.0 can crash on a member's initialiser that has both a temporary with a
/// destructor and a `std::source_location`, so `= {}` will not do.
TASUKI_EXPORT const buffer_options& default_buffer_options();

}  // namespace detail

/// Drives one device: its streams, memory pools, work queue and service threads. Several may live in one
/// process. Every member is thread-safe. In a forked child they throw `forked`, and the destructor does
/// nothing.
///
/// It leaves the caller's current device as it was, and outside checking mode installs no signal handler.
///
///  - `cudaDeviceSynchronize`, in a module that links the library, first waits up to 10 s for graphs' captures.
///  - `cudaDeviceReset` ends the device's runtimes with `device_lost`. It waits up to 10 s for running bodies,
///    and gives `cudaErrorNotPermitted` after that or inside a body. Held leases stay valid, except on managed
///    or adopted memory, or where the device cannot use registered memory at its host address.
///  - `pthread_cancel` acts only in blocking waits. `pthread_exit` in the body of a plain `launch` fails that
///    job. Under a `catch` block, in a graph or a batch, or on a thread of the runtime, it aborts the process.
///  - Once `exit` has begun, calls throw `shut_down`. Another thread that does not catch that sleeps for good,
///    so that it cannot abort the process.
///  - `exit` on a worker, or in a loop of the CPU backend, skips the finalisers of shared libraries, because
///    oneTBB's can crash there. A thread inside your own oneTBB algorithm lacks that protection.
///  - Once it has used oneTBB, the library keeps its scheduler for good, so `tbb::finalize` fails.
class TASUKI_EXPORT runtime {
  using location = std::source_location;
  template <class Access>
  using as_kept = std::conditional_t<std::is_same_v<Access, access_list>, detail::mixed_access, Access>;

 public:
  /// Creates the streams, which waits for any kernel that is running: do it at start-up. Throws
  /// `invalid_argument` for a bad option or a device that does not exist, `unsupported` if CUDA was asked for
  /// and is absent or cannot reserve multiprocessors, `out_of_memory` if the reserve does not fit, and
  /// `device_lost` if the GPU fails to start.
  ///
  /// The first in a process has the driver compile a small kernel from PTX, for `options::jitter_seed`. If that
  /// fails, as under `CUDA_DISABLE_PTX_JIT=1`, only a runtime with a seed throws. Any runtime throws if the
  /// file that `TASUKI_TRACE` names cannot be written.
  runtime();
  explicit runtime(const options& settings);

  /// As `shutdown`, but jobs and calls that a lease blocks fail with `shut_down`. In a body, host job or
  /// callback it cannot wait, and the closing goes on in the background.
  ///
  /// The streams and pools are freed with the last handle, which can stall the device.
  ~runtime();

  runtime(const runtime&) = delete;
  runtime& operator=(const runtime&) = delete;

  /// `cuda` or `cpu`, never `automatic`.
  [[nodiscard]] backend_kind backend() const noexcept;
  /// Such as "NVIDIA H100 80GB HBM3".
  [[nodiscard]] std::string device_name() const;

  /// `count` zeroed elements. Throws `invalid_argument` if their size overflows and `out_of_memory` if they
  /// cannot fit. At a limit it waits for the memory of dropped buffers that jobs still use.
  ///
  /// Callers wait in order, but an urgent call that fits passes them if enough is left for them. Queued jobs
  /// and threads that hold a lease take memory whenever it fits, since others may be waiting for them. A queued
  /// job fails with `out_of_memory` if the memory that it needs is waiting for it, and the last to begin
  /// waiting fails first. A `mirrored` buffer allocates each side on first use, so this call refuses only one
  /// that is larger than both limits.
  template <class T>
  [[nodiscard]] buffer<T> make_buffer(std::size_t count,
                                      const buffer_options& settings = detail::default_buffer_options(),
                                      location where = location::current()) {
    return make_buffer_as<T>(count, settings, where, nullptr);
  }

  /// Says `overloaded` where that would wait, and returns its errors but for wrong arguments.
  template <class T>
  result<buffer<T>> try_make_buffer(std::size_t count,
                                    const buffer_options& settings = detail::default_buffer_options(),
                                    location where = location::current()) {
    return detail::attempt(where,
                           [&](auto* refused) { return make_buffer_as<T>(count, settings, where, refused); });
  }

  /// Tracks memory that someone else owns, as from the end of the work now on the stream `after`. Until
  /// `on_release`, reach it only through the buffer. It counts against no limit. Throws `invalid_argument` if
  /// it is not the memory that `settings` says, is longer than its allocation, or overlaps memory that is
  /// adopted and in use. It waits up to 250 ms for the last jobs of a dropped buffer there. After any throw the
  /// callback is destroyed uncalled. It is not called in a forked child either, or once the process is exiting.
  /// The CPU backend takes any memory.
  template <class T>
  [[nodiscard]] buffer<T> adopt(T* data, std::size_t count, CUstream_st* after, adopt_options settings = {},
                                location where = location::current()) {
    return detail::internals::make<buffer<T>>(
        adopt_bytes(data, count, sizeof(T), after, std::move(settings), where));
  }

  [[nodiscard]] token make_token(const std::string& name = detail::default_buffer_options().name,
                                 location where = location::current());

  /// Throws `invalid_argument` for a limit of 0. A group takes about 9 KiB.
  [[nodiscard]] group make_group(const group_options& settings = {}, location where = location::current());

  /// Begins a call with any number of `reads`, `writes` and `overwrites`, or lists of them, and at most one
  /// `one_of`.
  template <class... Accesses>
  [[nodiscard]] request<as_kept<Accesses>...> with(Accesses... accesses) {
    return detail::internals::make<request<as_kept<Accesses>...>>(*state_, std::move(kept_part(accesses))...);
  }

  // Other code's streams and events, on this runtime's device. These calls wait as `launch` does, and not for
  // the GPU. A stream that is being captured gives `invalid_argument`, and so does a default stream on a thread
  // that is in a CUDA context of its own. The CPU backend takes only the null stream.
  //
  // None keeps the handle, so `cudaStreamPerThread` means the calling thread's. An event that is being captured
  // is refused, and asking about it may break its capture. Each call borrows a stream until the foreign work
  // has ended. Once four are busy, a thread's calls for one foreign stream, or for any events, share one and
  // end in order.

  /// A job that ends when the work now on that stream has, for `.after`, `then` or `wait`.
  job follow_stream(CUstream_st* foreign, location where = location::current());
  /// The same for the event's latest record. The event may be recorded again or destroyed at once.
  job follow_event(CUevent_st* foreign, location where = location::current());
  /// Holds later work on that stream until the job has ended. Waits until the job is enqueued, or for a host
  /// job until it has ended, and throws `dependency_failed` if it has failed by then.
  void make_stream_wait(CUstream_st* foreign, const job& earlier, location where = location::current());

  /// Gives the pools' idle memory back to the driver, the reserve included, and returns the bytes. That
  /// holds up no other request, unless there is managed memory to free or the driver has no virtual memory.
  std::size_t trim();

  /// Refuses new calls with `shut_down`, then waits for accepted calls, jobs and callbacks. May be repeated.
  /// Throws `unsupported` in a body, host job or callback. Behind the caller's own lease it throws
  /// `would_deadlock`, and the runtime stays open unless that cycle formed during the wait.
  void shutdown(location where = location::current());

  /// As `shutdown`, but when the time is up it cancels whatever has not begun and gives false. That takes a few
  /// microseconds more for each job. Work that has begun runs on; `shutdown` or the destructor waits for it.
  template <class Rep, class Period>
  bool shutdown_for(std::chrono::duration<Rep, Period> limit, location where = location::current()) {
    return shutdown_before(detail::deadline_after(detail::saturate(limit)), where);
  }

  // The next three make no driver call on this thread, so they answer while one is stuck.

  [[nodiscard]] statistics stats() const;
  /// Who holds and who awaits each buffer, and what each stream and blocked thread is doing. For people to
  /// read, so its format may change.
  [[nodiscard]] std::string dump() const;
  /// Has the device asked, and waits up to a quarter of a second for the answer.
  [[nodiscard]] health_report health() const;

  /// Calls `handler(health())` once, on a worker, when the device is lost; at once if it already is.
  template <std::invocable<const health_report&> F>
  void on_device_lost(F&& handler) {
    detail::refuse_null(handler, "on_device_lost");
    add_fault_handler({std::in_place, std::forward<F>(handler)});
  }

  /// Calls `handler(error)` once for each failure that nobody can still ask about: a job whose handles have
  /// gone with its error unread, or a callback that threw. Expiry and cancellation are not reported. It runs on
  /// workers, perhaps on several at once, and `shutdown` waits for it.
  ///
  /// It replaces the last handler. Before the first, and once the runtime has gone, a line is written to stderr
  /// instead: up to ten at once, and then one a second.
  template <std::invocable<const error&> F>
  void on_unseen_failure(F&& handler) {
    detail::refuse_null(handler, "on_unseen_failure");
    set_unseen_handler({std::in_place, std::forward<F>(handler)});
  }

 private:
  friend detail::internals;
  explicit runtime(std::shared_ptr<detail::engine> state) noexcept : state_(std::move(state)) {}

  template <class Access>
  static Access& kept_part(Access& access) noexcept {
    return access;
  }
  static detail::mixed_access& kept_part(access_list& list) noexcept { return list.state_; }

  template <class T>
  buffer<T> make_buffer_as(std::size_t count, const buffer_options& settings, location where,
                           detail::refusal* refused) {
    static_assert(!std::is_const_v<T>, "only adopted memory can have const elements");
    return detail::internals::make<buffer<T>>(allocate(count, sizeof(T), settings, where, refused));
  }

  detail::buffer_ref allocate(std::size_t count, std::size_t element_size, const buffer_options& settings,
                              location where, detail::refusal* refused);
  detail::buffer_ref adopt_bytes(const void* data, std::size_t count, std::size_t element_size,
                                 CUstream_st* after, adopt_options settings, location where);
  bool shutdown_before(std::chrono::steady_clock::time_point deadline, location where);
  void add_fault_handler(detail::unique_function<const health_report&> handler);
  void set_unseen_handler(detail::unique_function<const error&> handler);

  std::shared_ptr<detail::engine> state_;
};

}  // namespace tasuki
