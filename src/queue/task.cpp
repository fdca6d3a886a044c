#include "queue/task.hpp"

#include <algorithm>
#include <cassert>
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

bool is_plain(const call_options& options) {
  return options.after.empty() && options.name.empty() && options.priority == priority::normal &&
         !options.when_ready && options.stalls_for == 0 && !options.stop.stop_possible();
}

[[noreturn, gnu::cold]] void refuse_access(const call& request, std::size_t index) {
  const tracked_buffer* const target = request.accesses[index].buffer->target();
  throw failure(errc::invalid_argument, target != nullptr
                                            ? describe(*target) + " belongs to another runtime"
                                            : concat("buffer or token ", index + 1, " of ",
                                                     request.accesses.size(), " is an empty handle"));
}

}  // namespace

task::task(const call& request, verb called, thread_record& calling_thread, std::uint32_t number)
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
      plain(called == verb::launch && is_plain(request.options) &&
            (runtime->checker == nullptr ||
             !calling_thread.holds_something())),  // a finding comes before its claims
      uses(request.accesses.size()),
      holds(request.accesses.size()),
      has_memory(request.options.in_place),
      copies_started(request.options.in_place) {
  if (!plain) [[unlikely]]
    apply_options(request.options);
  add_holds(request);
}

[[gnu::noinline]] void task::apply_options(const call_options& options) {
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

void task::add_holds(const call& request) {
  const flat_access* const accesses = request.accesses.data();
  const auto target_of = [&](const use& each) { return accesses[each.argument].buffer->target(); };
  const auto order_of = [&](const use& each) {
    return std::pair(reinterpret_cast<std::uintptr_t>(target_of(each)), each.range.begin);
  };
  const bool few = !uses.on_heap();
  for (std::uint32_t i = 0; i != request.accesses.size(); ++i) {
    const buffer_ref& given = *accesses[i].buffer;
    if (given.target() == nullptr || given.target()->runtime.get() != runtime) refuse_access(request, i);
    use* added =
        &uses.add(use{{given.offset(), given.offset() + given.bytes()}, accesses[i].mode, effect::none, i});
    for (; few && added != uses.begin() && order_of(*added) < order_of(added[-1]); --added)
      std::swap(*added, added[-1]);
  }
  if (!few) [[unlikely]]
    std::ranges::sort(uses, {}, order_of);

  hold* last = nullptr;
  for (use& each : uses) {
    if (last == nullptr || last->buffer != target_of(each)) [[likely]] {
      last = &holds.add(this, target_of(each), &each, !plain);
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
