#include "programs/verbs.hpp"

#include <span>
#include <tasuki/for_each.hpp>
#include <tasuki/per_block.hpp>
#include <tuple>
#include <utility>
#include <vector>

#include "machine/failure.hpp"
#include "programs/tenant.hpp"

namespace sim {
namespace {

using buffer = tasuki::buffer<word>;

operands read_and_written(tasuki::device_span<const word> in, tasuki::device_span<word> out,
                          std::size_t words_per_cell) {
  operands memory(words_per_cell);
  memory.add(in, mode::read);
  memory.add(out, mode::write);
  return memory;
}

template <class Read, class Written>
operands gather(const Read& read, const Written& written, const Written& overwritten,
                std::size_t words_per_cell) {
  operands memory(words_per_cell);
  for (const auto& each : read) memory.add(each, mode::read);
  for (const auto& each : written) memory.add(each, mode::write);
  for (const auto& each : overwritten) memory.add(each, mode::overwrite);
  return memory;
}

/// Ends a call's leases one at a time, but for that of its last access.
template <class Read, class Written>
void release_all_but_last(std::tuple<Read, Written, Written>& leases, std::size_t count) {
  const auto release_some = [&](auto& of_one_mode) {
    for (auto& each : of_one_mode) {
      if (--count != 0) each.release();
    }
  };
  std::apply([&](auto&... each) { (release_some(each), ...); }, leases);
}

/// The callable of a body, a host job or a lease.
struct callable {
  void operator()(tasuki::stream on, const std::vector<tasuki::device_span<const word>>& read,
                  const std::vector<tasuki::device_span<word>>& written,
                  const std::vector<tasuki::device_span<word>>& overwritten) const {
    enter(*made);
    take_off(*made, made->number);
    tasuki::for_each(on, 1,
                     [own = made, memory = gather(read, written, overwritten, words_per_cell)](std::size_t) {
                       work(*own, memory);
                     });
  }

  template <class Read, class Written>
  void operator()(const Read& read, const Written& written, const Written& overwritten) const {
    enter(*made);
    work(*made, gather(read, written, overwritten, words_per_cell));
  }

  template <class Read, class Written>
  void operator()(std::tuple<Read, Written, Written> leases) const {
    std::apply(*this, leases);
    if (!made->afterwards) return;
    release_all_but_last(leases, made->accesses.size());
    made->afterwards();
  }

  call* made;
  std::size_t words_per_cell;
};

/// The library leaves a destructor that is not trivial to a worker.
struct callable_with_destructor : callable {
  std::vector<word> owned = std::vector<word>(1);
};

/// The callable of a body or a host job that has a member of the pool.
struct pooled_callable {
  void operator()(tasuki::stream on, member& mine, const std::vector<tasuki::device_span<const word>>& read,
                  const std::vector<tasuki::device_span<word>>& written,
                  const std::vector<tasuki::device_span<word>>& overwritten) const {
    begin(mine);
    take_off(*made, made->number);
    tasuki::for_each(
        on, 1, [own = made, &mine, memory = gather(read, written, overwritten, words_per_cell)](std::size_t) {
          if (own->throws_late) {
            pause(own->work_time);
          } else {
            work(*own, memory);
          }
          mine.leave();
        });
    if (made->throws_late) throw planned_failure();
  }

  template <class Read, class Written>
  void operator()(member& mine, const Read& read, const Written& written, const Written& overwritten) const {
    begin(mine);
    work(*made, gather(read, written, overwritten, words_per_cell));
    mine.leave();
  }

  void begin(member& mine) const {
    mine.expect_free(*made);
    enter(*made);
    mine.take(*made);
  }

  call* made;
  std::size_t words_per_cell;
};

buffer range_of(const handles& shared, const access& used) {
  return shared.buffers.at(used.buffer)
      .slice(used.first_cell * shared.words_per_cell, used.cells * shared.words_per_cell);
}

std::vector<buffer> ranges_of(const handles& shared, const call& made, mode how) {
  std::vector<buffer> found;
  for (const access& each : made.accesses) {
    if (each.how == how) found.push_back(range_of(shared, each));
  }
  return found;
}

template <class Request>
Request with_options(Request request, const handles& shared, const call& made) {
  if (made.after != nullptr) request.after(made.after->job);
  if (made.limit) request.timeout(*made.limit);
  if (made.stoppable) request.stop_token(shared.stop.get_token());
  if (made.droppable) request.droppable();
  if (made.urgent) request.priority(tasuki::priority::urgent);
  if (made.member_of != nullptr) request.group(made.member_of->handle);
  if (made.when_ready) request.when_ready();
  return request;
}

template <class Request, class Body>
tasuki::job launch_or_submit(const Request& request, const call& made, const Body& body) {
  if (is_queued(made.what)) return made.tries ? request.try_submit(body).value() : request.submit(body);
  return made.tries ? request.try_launch(body).value() : request.launch(body);
}

template <class T>
std::vector<tasuki::device_span<T>> spans_of(const std::vector<tasuki::device_lease<T>>& leases) {
  std::vector<tasuki::device_span<T>> spans;
  spans.reserve(leases.size());
  for (const auto& each : leases) spans.emplace_back(each.data(), each.size());
  return spans;
}

/// Others may be waiting for this thread's lease, but it needs nothing of theirs.
void wait_for_something_else(tasuki::runtime& rt) {
  try {
    rt.with().launch([](tasuki::stream) {}).wait();
  } catch (const tasuki::error& refusal) {
    if (refusal.code() == tasuki::errc::would_deadlock) fail("a false refusal: ", refusal.what());
  }
}

tasuki::job call_with_any_accesses(tasuki::runtime& rt, const handles& shared, call& made) {
  const auto request = with_options(
      rt.with(reads(ranges_of(shared, made, mode::read)), writes(ranges_of(shared, made, mode::write)),
              overwrites(ranges_of(shared, made, mode::overwrite))),
      shared, made);
  const callable plain{&made, shared.words_per_cell};
  switch (made.what) {
    case verb::launch_on:
      return request.launch_on(shared.foreign_stream, plain);
    case verb::lease_on: {
      const auto [read, written, overwritten] = request.lease_on(shared.foreign_stream);
      if (percent(30)) wait_for_something_else(rt);
      plain({tasuki::backend_kind::cpu, shared.foreign_stream}, spans_of(read), spans_of(written),
            spans_of(overwritten));
      return {};
    }
    case verb::on_host:
      return made.tries ? request.try_on_host(plain).value() : request.on_host(callable_with_destructor{plain});
    case verb::lease_then:
      return made.tries ? request.try_lease_then(plain).value() : request.lease_then(plain);
    case verb::lease:
      plain(made.tries ? request.try_lease().value() : request.lease());
      return {};
    default:
      if (percent(30)) return launch_or_submit(request, made, callable_with_destructor{plain});
      return launch_or_submit(request, made, plain);
  }
}

tasuki::job call_with_member(tasuki::runtime& rt, const handles& shared, call& made) {
  const auto request =
      with_options(rt.with(tasuki::one_of(*shared.pool), reads(ranges_of(shared, made, mode::read)),
                           writes(ranges_of(shared, made, mode::write)),
                           overwrites(ranges_of(shared, made, mode::overwrite))),
                   shared, made);
  const pooled_callable body{&made, shared.words_per_cell};
  if (made.what != verb::on_host) return launch_or_submit(request, made, body);
  return made.tries ? request.try_on_host(body).value() : request.on_host(body);
}

tasuki::job call_with_pages(tasuki::runtime& rt, const handles& shared, call& made) {
  const auto request = with_options(
      rt.with(reads(ranges_of(shared, made, mode::read)), writes(ranges_of(shared, made, mode::write))), shared,
      made);
  return launch_or_submit(request, made, shared.paged_kind(&made, shared.words_per_cell));
}

tasuki::job call_with_read_and_write(tasuki::runtime& rt, const handles& shared, call& made) {
  const auto request = with_options(
      rt.with(reads(range_of(shared, made.accesses.at(0))), writes(range_of(shared, made.accesses.at(1)))),
      shared, made);
  if (is_graph(made.what))
    return launch_or_submit(request, made, shared.graph(made.salt, shared.words_per_cell));
  return launch_or_submit(request, made, shared.kind(&made, shared.words_per_cell));
}

void copy(tasuki::runtime& rt, const handles& shared, call& made) {
  const access& used = made.accesses.front();
  const buffer range = range_of(shared, used);
  std::vector<word> words(range.size());
  operands memory(shared.words_per_cell);
  memory.add(words, used.how);
  if (made.what == verb::copy_from) {
    memory.write(made.salt);
    with_options(rt.with(overwrites(range)), shared, made).copy_from(words);
  } else {
    with_options(rt.with(reads(range)), shared, made).copy_to(words);
  }
  made.digest = memory.digest(made.salt);
}

void work_on_item(const batch_item& item) {
  enter(*item.made);
  work(*item.made, read_and_written(item.in, item.out, item.words_per_cell));
}

void work_on_item(const paged_item& item) {
  enter(*item.made);
  operands memory(item.words_per_cell);
  for (const auto& each : std::span(item.in.data(), item.in.size())) memory.add(each, mode::read);
  for (const auto& each : std::span(item.out.data(), item.out.size())) memory.add(each, mode::write);
  work(*item.made, memory);
}

}  // namespace

template <class Item>
tasuki::batch_kind<Item> make_kind(tasuki::runtime& rt, const tasuki::batch_options& settings,
                                   bool signals_its_end) {
  const tasuki::per_block kernel([](const Item& item, tasuki::thread_block) {
    take_off(*item.made, SIZE_MAX);  // a kind that signals its end shows no batches, so they count as one
    work_on_item(item);
  });
  if (signals_its_end) return {rt, kernel, settings};
  const auto fail_some_first = [kernel](tasuki::stream on, tasuki::batch<Item> jobs) {
    for (std::size_t i = 0; i != jobs.size(); ++i) {
      take_off(*jobs[i].made, jobs[0].made->number);
      if (!jobs[i].made->throws) continue;
      jobs[i].made->entered = true;
      jobs.fail(i, planned_failure());
    }
    kernel(on, jobs);
  };
  return {rt, fail_some_first, settings};
}

template tasuki::batch_kind<batch_item> make_kind(tasuki::runtime&, const tasuki::batch_options&, bool);
template tasuki::batch_kind<paged_item> make_kind(tasuki::runtime&, const tasuki::batch_options&, bool);

tasuki::graph<graph_body> make_graph(tasuki::runtime& rt) {
  const auto body = [](tasuki::stream on, tasuki::device_span<const word> in, tasuki::device_span<word> out,
                       word salt, std::size_t words_per_cell) {
    tasuki::for_each(on, 1,
                     [=](std::size_t) { work_unnamed(salt, read_and_written(in, out, words_per_cell)); });
  };
  return {rt, body, {.max_cached = between(1, 2)}};
}

tasuki::job make_call(tasuki::runtime& rt, const handles& shared, call& made) {
  if (made.what == verb::clear_error) {
    range_of(shared, made.accesses.front()).clear_error();
    return {};
  }
  if (made.what == verb::prefetch)
    return with_options(rt.with(reads(range_of(shared, made.accesses.front()))), shared, made)
        .prefetch_to_device();
  if (made.pooled) return call_with_member(rt, shared, made);
  if (made.paged) return call_with_pages(rt, shared, made);
  if (is_graph(made.what) || is_batched(made.what)) return call_with_read_and_write(rt, shared, made);
  if (!is_copy(made.what)) return call_with_any_accesses(rt, shared, made);
  copy(rt, shared, made);
  return {};
}

}  // namespace sim
