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

void copy_on_device(engine& runtime, stream where, const view& to, const view& from,
                    std::optional<int> from_device) {
  if (to.bytes != 0)
    runtime.device->copy_across(static_cast<stream_id>(internals::of(where)), {to.data, from.data, to.bytes},
                                from_device);
}

job copy_within_runtime(const call& request, const buffer_ref& to, const buffer_ref& from) {
  const std::array accesses{flat_access{&to, mode_of_target(request)}, flat_access{&from, access_mode::read}};
  const call both{request.runtime, accesses, request.options, request.where, nullptr, copy_verb};
  const auto bytes_of = [](const buffer_ref& part) {
    return byte_range{part.offset(), part.offset() + part.bytes()};
  };
  const bool overlap = to.target() == from.target() && bytes_of(to).overlaps(bytes_of(from));
  if (overlap || !belongs_on_device(to) || !belongs_on_device(from))
    return queue_with(on_host, both, [](stream, const view* views) { copy_on_host(views[0], views[1]); });
  return queue_with(submit, both, [&runtime = request.runtime](stream where, const view* views) {
    copy_on_device(runtime, where, views[0], views[1], std::nullopt);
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
  const call_options options = with_one_deadline(request.options);
  call_options lending = options;
  lending.lends_device_memory = by_device && alike && source.kind() != placement::mapped &&
                                !source.is_paged() && !source.home(side::device).missing();
  const bool from_peer = is_remote && lending.lends_device_memory && source.kind() != placement::managed;

  const auto loan = std::make_shared<lease_ref>();  // it ends with the copy's callable
  auto lend = [wanted = std::weak_ptr(loan)](stream, const view* granted) {
    lease_ref own = std::move(*static_cast<lease_ref*>(granted->data));
    if (const auto kept = wanted.lock()) *kept = std::move(own);
  };
  auto copy = [=, &lender, &borrower](stream where, const view* views) {
    const view& lent = loan->memory();
    if (!by_device) return copy_on_host(*views, lent);
    if (is_remote) lender.device->share(lent.data, lent.bytes, borrower.settings.device);
    copy_on_device(borrower, where, *views, lent,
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
