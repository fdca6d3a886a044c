#include "queue/task.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

#include "base/text.hpp"
#include "queue/describe.hpp"
#include "queue/endings.hpp"
#include "queue/engine.hpp"

namespace tasuki::detail {
namespace {

time_point deadline_of(const call_options& options) {
  if (options.timeout == std::chrono::nanoseconds::max()) [[likely]]
    return options.deadline;
  return std::min(options.deadline, clock::now() + options.timeout);
}

[[noreturn, gnu::cold]] void refuse_access(const call& request, const flat_access& refused) {
  const tracked_buffer* const target = refused.buffer->target();
  const std::ptrdiff_t index = &refused - request.accesses.data();
  throw failure(errc::invalid_argument, target != nullptr
                                            ? describe(*target) + " belongs to another runtime"
                                            : concat("buffer or token ", index + 1, " of ",
                                                     request.accesses.size(), " is an empty handle"));
}

}  // namespace

task::task(const call& request, verb called, thread_record& calling_thread, std::uint32_t number,
           bool is_plain_launch, std::size_t accesses)
    : runtime(&request.runtime),
      caller(&calling_thread),
      id(number),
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
      plain(is_plain_launch),
      uses(accesses),
      holds(accesses),
      has_memory(request.options.in_place),
      copies_started(request.options.in_place) {}

task::task(const call& request, thread_record& calling_thread, std::uint32_t number) noexcept
    : task(request, verb::launch, calling_thread, number, true, few) {}

task::task(const call& request, verb called, thread_record& calling_thread, std::uint32_t number)
    : task(request, called, calling_thread, number, called == verb::launch && is_plain(request.options),
           request.accesses.size()) {
  if (!plain) apply_options(request.options);
  for (const flat_access& each : request.accesses) {
    const tracked_buffer* const target = each.buffer->target();
    if (target == nullptr || target->runtime.get() != runtime) refuse_access(request, each);
  }
  add_sorted_holds(request.accesses);
}

void task::apply_options(const call_options& options) {
  if (level > priority::urgent)
    throw failure(errc::invalid_argument, "the priority is neither normal nor urgent");
  if (kind != verb::launch) keep_runtime();
  if (kind == verb::lease || kind == verb::lease_then) kept_caller = caller;
  if (!options.name.empty()) name = options.name;
  for (const job& earlier : options.after) {
    if (!earlier) throw failure(errc::invalid_argument, ".after was given an empty job handle");
    after.emplace_back(internals::of(earlier));
  }
}

void task::keep_runtime() {
  if (!kept_runtime) kept_runtime = runtime->share();
}

/// For one that has ended with nobody else holding it. Only a failure, a waiter or a batch gives a plain launch
/// anything more.
bool task::owns_only_buffers() const noexcept {
  const bool bare = plain && !awaited && !outcome && !body && !uses.on_heap();
  assert(!bare ||
         (!kept_runtime && !stop && !batch && !load && followers.capacity() + callbacks.capacity() == 0));
  return bare;
}

void task::discard(task_ptr last, buffer_releases& buffers) noexcept {
  // The destructor would read a dozen cold lines to find nothing in them.
  if (!last->owns_only_buffers()) [[unlikely]]
    return counted::destroy_unique(std::move(last));
  std::size_t place = 0;  // there are places enough, or `uses` would be on the heap
  for (hold& each : last->holds) buffers.add(place++, each.buffer.detach());
  operator delete(last.detach());
}

void task::add_sorted_holds(std::span<const flat_access> accesses) {
  const auto target_of = [&](const use& each) { return accesses[each.argument].buffer->target(); };
  for (std::uint32_t i = 0; i != accesses.size(); ++i) uses.add(use_of(accesses[i], i));
  std::ranges::sort(uses, {}, [&](const use& each) {
    return std::pair(reinterpret_cast<std::uintptr_t>(target_of(each)), each.range.begin);
  });

  hold* last = nullptr;
  for (use& each : uses) {
    if (last == nullptr || last->buffer != target_of(each)) {
      last = &holds.add(this, target_of(each), &each);
    } else {
      last->uses = {last->uses.data(), &each + 1};
      last->exclusive = last->exclusive || each.mode != access_mode::read;
    }
  }
}

void task::on_stop::operator()() const noexcept {
  if (process::forked()) return;
  const no_cancellation uncancellable;
  const task_ptr kept(stopped);  // ending the task destroys this callback
  doom(*kept, errc::cancelled);
}

}  // namespace tasuki::detail
