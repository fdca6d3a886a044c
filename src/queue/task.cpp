#include "queue/task.hpp"

#include <algorithm>
#include <tuple>

#include "base/text.hpp"
#include "queue/describe.hpp"
#include "queue/endings.hpp"
#include "queue/engine.hpp"

namespace tasuki::detail {
namespace {

time_point deadline_of(const call_options& options) {
  const bool limited = options.timeout != std::chrono::nanoseconds::max();
  return limited ? std::min(options.deadline, clock::now() + options.timeout) : options.deadline;
}

void check_accesses(const call& request) {
  std::size_t number = 0;
  for (const flat_access& each : request.accesses) {
    ++number;
    const tracked_buffer* const target = each.buffer->target();
    if (target == nullptr) {
      throw failure(errc::invalid_argument,
                    concat("buffer or token ", number, " of ", request.accesses.size(), " is an empty handle"));
    }
    if (target->runtime.get() != &request.runtime) {
      throw failure(errc::invalid_argument, describe(*target) + " belongs to another runtime");
    }
  }
}

}  // namespace

task::task(const call& request, verb called, thread_record& calling_thread, std::uint32_t number)
    : runtime(&request.runtime),
      caller(&calling_thread),
      kept_caller(called == verb::lease || called == verb::lease_then ? caller : nullptr),
      id(number),
      name(request.options.name),
      shown_as(request.shown_as),
      where(request.where),
      created(coarse_now()),
      deadline(deadline_of(request.options)),
      stalls_for(request.options.stalls_for),
      kind(called),
      level(request.options.priority),
      droppable(request.options.droppable),
      when_ready(request.options.when_ready),
      may_wait(request.refused == nullptr),
      has_memory(request.options.in_place),
      copies_started(request.options.in_place) {
  if (level > priority::urgent)
    throw failure(errc::invalid_argument, "the priority is neither normal nor urgent");
  if (kind != verb::launch) keep_runtime();
  check_accesses(request);
  add_holds(request.accesses);
  for (const job& earlier : request.options.after) {
    if (!earlier) throw failure(errc::invalid_argument, ".after was given an empty job handle");
    after.emplace_back(internals::of(earlier));
  }
}

void task::keep_runtime() {
  if (!kept_runtime) kept_runtime = runtime->share();
}

void task::add_holds(std::span<const flat_access> accesses) {
  for (const flat_access& each : accesses) {
    const byte_range range{each.buffer->offset(), each.buffer->offset() + each.buffer->bytes()};
    uses.push_back({range, each.mode, effect::none, static_cast<std::uint32_t>(uses.size())});
  }
  const auto target_of = [&](const use& each) { return accesses[each.argument].buffer->target(); };
  if (uses.size() > 1)
    std::ranges::sort(uses, {}, [&](const use& each) {
      return std::pair(reinterpret_cast<std::uintptr_t>(target_of(each)), each.range.begin);
    });

  for (use* first = uses.data(); first != uses.data() + uses.size();) {
    hold& added = holds.emplace_back();
    added.owner = this;
    added.buffer = target_of(*first);
    added.target = &added.buffer->order;
    use* last = first;
    for (; last != uses.data() + uses.size() && target_of(*last) == added.buffer; ++last) {
      added.exclusive = added.exclusive || last->mode != access_mode::read;
    }
    added.uses = {first, last};
    first = last;
  }
}

void task::on_stop::operator()() const noexcept {
  if (process::forked()) return;
  const no_cancellation uncancellable;
  const task_ptr kept(stopped);  // ending the task destroys this callback
  doom(*kept, errc::cancelled);
}

}  // namespace tasuki::detail
