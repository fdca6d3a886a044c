// `submit_copy_from`: one copy, straight from one buffer's memory to another's.

#include <array>
#include <cstring>
#include <memory>
#include <optional>

#include "runtime/entry.hpp"
#include "runtime/own_bodies.hpp"
#include "sched/calls.hpp"

namespace tasuki::detail {
namespace {

constexpr const char* copy_verb = "submit_copy_from";

storage& data_of(const buffer_ref& part) { return part.target()->data; }
engine& runtime_of(const buffer_ref& part) { return engine::of(*part.target()); }

/// A copy needs none of its target's contents. But a `droppable` one that only `writes` must leave them usable.
access_mode mode_of_target(const call& request) {
  const bool spared = request.options.droppable && request.accesses.front().mode == access_mode::write;
  return spared ? access_mode::write : access_mode::overwrite;
}

/// A buffer with two copies need not fit on the device at all.
bool belongs_on_device(const buffer_ref& part) {
  storage& data = data_of(part);
  if (!data.mirrors()) return true;
  const std::size_t plenty = runtime_of(part).memory.room(side::device).now / 4;
  return data.is_paged() ? part.bytes() <= plenty
                         : !data.home(side::device).missing() || data.bytes() <= plenty;
}

void copy_on_host(const view& to, const view& from) {
  if (to.bytes != 0) std::memmove(to.data, from.data, to.bytes);
}

/// Where a copy goes that crosses the bus, or none for one within the device.
std::optional<side> route_of(const buffer_ref& to, bool from_this_device) {
  const bool to_host = data_of(to).kind() == placement::mapped;
  if (from_this_device && !to_host) return std::nullopt;
  return to_host ? side::host : side::device;
}

/// The pacer's streams are shared, so a job that will use them must have nothing left to wait for, even on its
/// own stream.
call_options for_route(call_options options, engine& runtime, std::optional<side> route, std::size_t bytes) {
  if (!route || !runtime.copies.paced.is_large(bytes)) return options;
  options.when_ready = true;
  options.stalls_for = 1;
  return options;
}

void copy_on_device(engine& runtime, stream where, const copy_order& whole, std::optional<side> route,
                    std::optional<int> from_device) {
  if (whole.bytes == 0) return;
  auto* const own = static_cast<stream_id>(internals::of(where));
  const auto enqueue = [&](stream_id on, const copy_order& part) {
    runtime.device->copy_across(on, part, from_device);
  };
  route ? runtime.copies.paced.copy({own, true}, whole, *route, enqueue) : enqueue(own, whole);
}

job copy_within_runtime(const call& request, const buffer_ref& to, const buffer_ref& from) {
  const std::array accesses{flat_access{&to, mode_of_target(request)}, flat_access{&from, access_mode::read}};
  const std::optional<side> route = route_of(to, data_of(from).kind() != placement::mapped);
  const call_options options = for_route(request.options, request.runtime, route, to.bytes());
  const call both{request.runtime, accesses, options, request.where, nullptr, copy_verb};
  const auto bytes_of = [](const buffer_ref& part) {
    return byte_range{part.offset(), part.offset() + part.bytes()};
  };
  const bool overlap = to.target() == from.target() && bytes_of(to).overlaps(bytes_of(from));
  if (overlap || !belongs_on_device(to) || !belongs_on_device(from))
    return queue_with(on_host, both, [](stream, const view* views) { copy_on_host(views[0], views[1]); });
  return queue_with(submit, both, [&runtime = request.runtime, route](stream where, const view* views) {
    copy_on_device(runtime, where, {views[0].data, views[1].data, views[0].bytes}, route, std::nullopt);
  });
}

/// The source's runtime lends its bytes, as a lease, and a job of the target's copies them. Pages are not lent,
/// since that job may wait for long, so an evictable source lends its pinned copy.
job copy_between_runtimes(const call& request, const buffer_ref& to, const buffer_ref& from) {
  engine& lender = runtime_of(from);
  engine& borrower = request.runtime;
  storage& source = data_of(from);
  const bool by_device = belongs_on_device(to);
  const bool alike = lender.info.kind == borrower.info.kind;
  const bool is_remote = alike && lender.settings.device != borrower.settings.device;
  call_options options = with_one_deadline(request.options);
  call_options lending = options;
  lending.group.reset();  // it is the target's
  lending.lends_device_memory = by_device && alike && source.kind() != placement::mapped &&
                                !source.is_paged() && !source.home(side::device).missing();
  const bool from_peer = is_remote && lending.lends_device_memory && source.kind() != placement::managed;
  const std::optional<side> route = route_of(to, lending.lends_device_memory && !is_remote);
  options = for_route(std::move(options), borrower, route, to.bytes());

  const auto loan = std::make_shared<lease_ref>();  // it ends with the copy's callable
  auto lend = [wanted = std::weak_ptr(loan)](stream, const view* granted) {
    lease_ref own = std::move(*static_cast<lease_ref*>(granted->data));
    if (const auto kept = wanted.lock()) *kept = std::move(own);
  };
  auto copy = [=, &lender, &borrower](stream where, const view* views) {
    const view& lent = loan->memory();
    if (!by_device) return copy_on_host(*views, lent);
    if (is_remote) lender.device->share(lent.data, lent.bytes, borrower.settings.device);
    copy_on_device(borrower, where, {views->data, lent.data, lent.bytes}, route,
                   from_peer ? std::optional(lender.settings.device) : std::nullopt);
  };
  const flat_access read{&from, access_mode::read};
  const flat_access written{&to, mode_of_target(request)};
  auto [reading, writing] = queue_loan(
      lender, {lender, {&read, 1}, lending, request.where, nullptr, "the read for submit_copy_from"},
      source_of(lend), borrower, {borrower, {&written, 1}, options, request.where, nullptr, copy_verb},
      by_device ? verb::submit : verb::on_host, source_of(copy));
  const job handle = internals::make<job>(writing.detach());
  // In case the copy has ended without it.
  internals::when_ended(handle, [unwanted = internals::make<job>(reading.detach())] { unwanted.cancel(); });
  return handle;
}

}  // namespace

job submit_copy_from(const call& request, const buffer_ref& from) {
  const buffer_ref& to = *request.accesses.front().buffer;
  check_size(copy_verb, request, from, from.bytes());  // only that it is not empty
  check_size(copy_verb, request, to, from.bytes());
  const bool is_local = &runtime_of(from) == &request.runtime;
  return is_local ? copy_within_runtime(request, to, from) : copy_between_runtimes(request, to, from);
}

}  // namespace tasuki::detail
