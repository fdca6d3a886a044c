#pragma once

#include <algorithm>
#include <chrono>
#include <concepts>
#include <source_location>
#include <span>
#include <stop_token>
#include <string>
#include <tasuki/detail/arguments.hpp>
#include <tasuki/detail/batched_call.hpp>
#include <tasuki/detail/call.hpp>
#include <tasuki/job.hpp>
#include <tasuki/result.hpp>
#include <tuple>
#include <type_traits>
#include <utility>

namespace tasuki {

/// What `runtime::with` returns: accesses, then any options, then one verb.
///
///            | on this thread, before returning | through the work queue
///     -------+----------------------------------+-----------------------
///     device | launch(body)                     | submit(body)
///     host   | lease()                          | on_host(fn)
///
/// A body is called as `body(stream, device_span...)` and a host job as `fn(std::span...)`, with one argument
/// per access: a `std::vector` of spans for a range of buffers, a `T&` for `one_of`, and none for a token. What
/// they return is ignored. A null function pointer or an empty `std::function` is a wrong argument.
///
/// A `try_` verb never waits. It returns `busy` or `overloaded` instead, and likewise returns the errors that
/// come from the runtime's state; wrong arguments and a body's own failure are still thrown. Inside a body only
/// the `try_` forms of the queued verbs are allowed, and the others throw `unsupported`.
///
/// A request may be kept and used again, but not after its runtime has gone. Any number of threads may call its
/// verbs at once. Options change the request itself, so copy a shared one first. Each option but
/// `after` replaces its earlier value.
template <class... Accesses>
class request {
  static_assert((detail::is_access<Accesses> && ...),
                "wrap each buffer in reads(), writes() or overwrites(), and a pool in one_of()");
  static_assert(detail::pools_among<Accesses...> <= 1, "a call may name only one pool");

  using location = std::source_location;
  using shapes = std::tuple<detail::shape<Accesses>...>;
  using element = typename detail::sole<Accesses...>::element;
  using value = std::remove_const_t<element>;

 public:
  /// What `lease` gives: a `host_lease` for one access, a `std::vector` of them for a range, and a tuple of
  /// those for several accesses. Each lease ends by itself.
  using leases = decltype(detail::typed_leases<host_lease>(nullptr, std::declval<shapes>()));
  /// The same of `device_lease`, for `lease_on`.
  using device_leases = decltype(detail::typed_leases<device_lease>(nullptr, std::declval<shapes>()));

  /// Also runs after `earlier`, and fails with `dependency_failed` if that job fails. May be repeated.
  /// The device also waits for a job of another runtime. Later users of this job's buffers then wait on the
  /// host until it has ended, since that other device could still be lost.
  request& after(job earlier) & {
    options_.after.push_back(std::move(earlier));
    return *this;
  }
  request after(job earlier) && { return std::move(after(std::move(earlier))); }

  /// Bounds the call's waits, counted from the verb. A queued job that has not been entered by then fails
  /// with `timed_out`. Work that has begun is never interrupted. Zero expires a queued job even on an idle
  /// runtime, so use a `try_` verb for no waiting. A `launch` or `lease` that need not wait goes ahead.
  template <class Rep, class Period>
  request& timeout(std::chrono::duration<Rep, Period> limit) & {
    options_.timeout = detail::saturate(limit);
    return *this;
  }
  template <class Rep, class Period>
  request timeout(std::chrono::duration<Rep, Period> limit) && {
    return std::move(timeout(limit));
  }

  /// As `timeout`, on any clock. With both, the earlier one counts.
  template <class Clock, class Duration>
  request& deadline(std::chrono::time_point<Clock, Duration> time) & {
    options_.deadline = detail::to_steady(time);
    return *this;
  }
  template <class Clock, class Duration>
  request deadline(std::chrono::time_point<Clock, Duration> time) && {
    return std::move(deadline(time));
  }

  /// A stop request ends the call's waits, or the queued job, with `cancelled`. After one, even a call that
  /// need not wait is refused.
  request& stop_token(std::stop_token token) & {
    options_.stop = std::move(token);
    return *this;
  }
  request stop_token(std::stop_token token) && { return std::move(stop_token(std::move(token))); }

  request& priority(tasuki::priority level) & {
    options_.priority = level;
    return *this;
  }
  request priority(tasuki::priority level) && { return std::move(priority(level)); }

  /// Counts the call among that group's, for its limits, turns and figures.
  request& group(tasuki::group tenant) & {
    options_.group = std::move(tenant);
    return *this;
  }
  request group(tasuki::group tenant) && { return std::move(group(std::move(tenant))); }

  /// Shown in errors, dumps, traces and NVTX ranges.
  request& name(std::string text) & {
    options_.name = std::move(text);
    return *this;
  }
  request name(std::string text) && { return std::move(name(std::move(text))); }

  /// If the body never runs, what the job `writes` stays usable. What it `overwrites` is marked all the same.
  request& droppable() & {
    options_.droppable = true;
    return *this;
  }
  request droppable() && { return std::move(droppable()); }

  /// Keeps the job on the host, where it can still expire or be cancelled, until the jobs before it have
  /// finished on the GPU.
  request& when_ready() & {
    options_.when_ready = true;
    return *this;
  }
  request when_ready() && { return std::move(when_ready()); }

  /// Runs `body` now, to enqueue work. Waits for conflicting leases, for earlier jobs to be enqueued, and at
  /// the stream's or the group's limit, but for the GPU only if evictable pages must make way. The body may
  /// capture by reference; the work that it enqueues must own what it uses. Rethrows the body's exception, and
  /// throws `job_failed` for a bad kernel launch.
  ///
  /// A call of a `batch_kind` may stand for the body. Threads that launch it at the same time then share a
  /// batch.
  template <class Body>
  job launch(Body&& body, location where = location::current()) const {
    return launch_as(std::forward<Body>(body), where, nullptr);
  }

  /// As `launch`, but on another code's stream, which has the buffers for the scope of `body`. Work that is put
  /// on it there follows their earlier uses, and their later uses follow all that it holds when `body` returns.
  /// Batch kinds, graphs and `per_stream` objects do not work there.
  template <class Body>
  job launch_on(CUstream_st* foreign, Body&& body, location where = location::current()) const {
    static_assert(!detail::is_graph_call<std::decay_t<Body>>, "a graph's job is for launch or submit");
    static_assert(check_no_pool());
    check_body(body, "launch_on", where);
    return with_borrowed(std::forward<Body>(body), [&](const detail::borrowed_body& borrowed) {
      return detail::launch_on({*runtime_, flat(), options_, where, nullptr}, foreign, borrowed);
    });
  }

  /// As `launch_on`, but until the leases end, for code that cannot be a callback. It waits as `launch` does.
  /// It is no body, so other calls may be made meanwhile, and one that conflicts with it is refused as a
  /// deadlock.
  [[nodiscard]] device_leases lease_on(CUstream_st* foreign, location where = location::current()) const {
    static_assert(check_no_pool());
    auto granted = std::apply(detail::one_per_buffer<detail::lease_ref, Accesses...>, accesses_);
    detail::lease_on({*runtime_, flat(), options_, where, nullptr}, foreign, granted);
    return detail::typed_leases<device_lease>(granted.data(), shapes(accesses_));
  }

  /// Queues `body` for a runtime thread, and waits only for room in the queue. The job owns the callable until
  /// its work has ended on the GPU. A call of a `batch_kind` may stand for the body.
  template <class Body>
  job submit(Body&& body, location where = location::current()) const {
    return queue_as<true>(std::forward<Body>(body), where, nullptr);
  }

  /// Queues `fn` for a worker thread, where it has the host's turn on the buffers. Waits only for room.
  template <class F>
  job on_host(F&& fn, location where = location::current()) const {
    return queue_as<false>(std::forward<F>(fn), where, nullptr);
  }

  /// Waits for the host's turn and for the data.
  [[nodiscard]] leases lease(location where = location::current()) const { return lease_as(where, nullptr); }

  /// A lease for a thread that must not wait. It is queued like `on_host`, and `fn` gets the `leases`, already
  /// detached, to keep as long as it likes. The job ends when `fn` returns, or fails without calling it.
  template <std::invocable<leases> F>
  job lease_then(F&& fn, location where = location::current()) const {
    return lease_then_as(std::forward<F>(fn), where, nullptr);
  }

  /// Queues the copies that would bring the buffers' contents to that side, as a job that only reads them.
  /// A `device` buffer keeps no host copy, so it gains nothing from `prefetch_to_host`.
  job prefetch_to_device(location where = location::current()) const {  // NOLINT(modernize-use-nodiscard)
    static_assert(check_no_pool());
    return detail::prefetch({*runtime_, flat(), options_, where, nullptr}, true);
  }
  job prefetch_to_host(location where = location::current()) const {  // NOLINT(modernize-use-nodiscard)
    static_assert(check_no_pool());
    return detail::prefetch({*runtime_, flat(), options_, where, nullptr}, false);
  }

  // The next three are for a call that names one buffer. They throw `invalid_argument` if the sizes differ.

  /// Fills the buffer from ordinary host memory, or copies it out, in one turn and through at most 8 MiB of
  /// pinned memory. They wait as `lease` does, and then until the copy is done. A copy that a lease would pin
  /// more for goes in chunks as a job. It then counts for its group's `max_in_flight`, and if it fails it marks
  /// the buffer as a `launch` would.
  void copy_from(std::span<const value> from, location where = location::current()) const
    requires(!std::is_const_v<element>)
  {
    detail::copy_from_host({*runtime_, flat(), options_, where, nullptr}, std::as_bytes(from));
  }
  void copy_to(std::span<value> to, location where = location::current()) const {
    detail::copy_to_host({*runtime_, flat(), options_, where, nullptr}, std::as_writable_bytes(to));
  }

  /// Queues a copy from a buffer of any runtime, peer to peer where the cards allow it. It takes its place on
  /// both buffers now, and reads the source until it has ended. Waits only for room. A failure of the source
  /// carries over. The ranges may overlap.
  template <class T>
    requires std::is_same_v<std::remove_const_t<T>, element>
  job submit_copy_from(const buffer<T>& from, location where = location::current()) const {
    return detail::submit_copy_from({*runtime_, flat(), options_, where, nullptr}, detail::internals::of(from));
  }

  template <class Body>
  result<job> try_launch(Body&& body, location where = location::current()) const {
    return detail::attempt(where,
                           [&](auto* refused) { return launch_as(std::forward<Body>(body), where, refused); });
  }

  /// A refused callable is not moved from.
  template <class Body>
  result<job> try_submit(Body&& body, location where = location::current()) const {
    return detail::attempt(
        where, [&](auto* refused) { return queue_as<true>(std::forward<Body>(body), where, refused); });
  }

  template <class F>
  result<job> try_on_host(F&& fn, location where = location::current()) const {
    return detail::attempt(where,
                           [&](auto* refused) { return queue_as<false>(std::forward<F>(fn), where, refused); });
  }

  /// Where only a copy is missing, starts it and says `busy`.
  result<leases> try_lease(location where = location::current()) const {
    return detail::attempt(where, [&](auto* refused) { return lease_as(where, refused); });
  }

  template <std::invocable<leases> F>
  result<job> try_lease_then(F&& fn, location where = location::current()) const {
    return detail::attempt(where,
                           [&](auto* refused) { return lease_then_as(std::forward<F>(fn), where, refused); });
  }

 private:
  friend detail::internals;
  explicit request(detail::engine& runtime, Accesses... accesses)
      : runtime_(&runtime), accesses_(std::move(accesses)...) {}

  [[nodiscard]] auto flat() const { return std::apply(detail::flatten<Accesses...>, accesses_); }
  [[nodiscard]] auto pool() const { return std::apply(detail::pool_of<Accesses...>, accesses_); }

  static constexpr bool check_no_pool() {
    static_assert(detail::pools_among<Accesses...> == 0,
                  "one_of is for launch, submit and on_host, and not for a graph or a batch kind");
    return true;
  }

  /// Before the call takes a place, so that a refusal marks nothing.
  template <class Body>
  void check_body(const Body& body, const char* call, location where) const {
    if constexpr (detail::is_graph_call<Body> || detail::is_batched<Body>) static_assert(check_no_pool());
    detail::refuse_null(body, call, where);
    if constexpr (detail::is_graph_call<Body>) body.check({*runtime_, {}, options_, where, nullptr, call});
  }

  template <class Body>
  job launch_as(Body&& body, location where, detail::refusal* refused) const {
    check_body(body, "launch", where);
    if constexpr (detail::is_batched<std::decay_t<Body>>) {
      auto take = [&] { return body.bind(shapes(accesses_)); };
      return detail::launch({*runtime_, flat(), options_, where, refused}, batched_source(take, body.kind));
    } else {
      return with_borrowed(std::forward<Body>(body), [&](const detail::borrowed_body& borrowed) {
        return detail::launch({*runtime_, flat(), options_, where, refused, nullptr, pool()}, borrowed);
      });
    }
  }

  template <class Body, class Verb>
  job with_borrowed(Body&& body, Verb verb) const {
    static_assert(!detail::is_batched<std::decay_t<Body>>, "a batched job is for launch or submit");
    using bound = detail::bound_body<true, Body&&, Accesses...>;
    static_assert(bound::check_signature());
    bound borrowed{std::forward<Body>(body), shapes(accesses_)};
    return verb(detail::borrowed_body::of(borrowed));
  }

  template <bool OnDevice, class F>
  job queue_as(F&& f, location where, detail::refusal* refused) const {
    check_body(f, OnDevice ? "submit" : "on_host", where);
    using callable = std::decay_t<F>;
    if constexpr (detail::is_batched<callable>) {
      static_assert(OnDevice, "a batched job is for launch or submit");
      auto take = [&] { return f.bind(shapes(accesses_)); };
      return detail::submit({*runtime_, flat(), options_, where, refused}, batched_source(take, f.kind));
    } else {
      using bound = detail::bound_body<OnDevice, callable, Accesses...>;
      static_assert(bound::check_signature());
      auto take = [&] { return bound{std::forward<F>(f), shapes(accesses_)}; };
      return (OnDevice ? detail::submit : detail::on_host)(
          {*runtime_, flat(), options_, where, refused, nullptr, pool()},
          source_of(take, std::is_trivially_destructible_v<callable>));
    }
  }

  template <class F>
  // NOLINTNEXTLINE(cppcoreguidelines-missing-std-forward): it is, in the inner lambda
  job lease_then_as(F&& fn, location where, detail::refusal* refused) const {
    static_assert(check_no_pool());
    check_body(fn, "lease_then", where);
    auto take = [&] {
      return [f = std::forward<F>(fn), all = shapes(accesses_)](stream, const detail::view* granted) mutable {
        std::invoke(f, detail::typed_leases<host_lease>(static_cast<detail::lease_ref*>(granted->data), all));
      };
    };
    return detail::lease_then({*runtime_, flat(), options_, where, refused},
                              source_of(take, std::is_trivially_destructible_v<std::decay_t<F>>));
  }

  template <class Take>
  static detail::body_source source_of(Take& take, bool trivial_destructor) {
    return {&take,
            [](void* object) { return detail::owned_body(std::in_place, (*static_cast<Take*>(object))()); },
            trivial_destructor};
  }

  template <class Take>
  detail::body_source batched_source(Take& take, const std::shared_ptr<detail::batcher>& kind) const {
    detail::body_source source = source_of(take, true);
    source.batch = &kind;
    source.table_entries = detail::table_entries(shapes(accesses_));
    return source;
  }

  [[nodiscard]] leases lease_as(location where, detail::refusal* refused) const {
    static_assert(check_no_pool());
    auto granted = std::apply(detail::one_per_buffer<detail::lease_ref, Accesses...>, accesses_);
    detail::lease({*runtime_, flat(), options_, where, refused}, granted);
    return detail::typed_leases<host_lease>(granted.data(), shapes(accesses_));
  }

  detail::engine* runtime_;
  std::tuple<Accesses...> accesses_;
  detail::call_options options_;
};

}  // namespace tasuki
