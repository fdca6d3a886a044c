#include "agent/work.hpp"

#include <deque>
#include <map>
#include <mutex>
#include <ranges>
#include <thread>

#include "agent/modules.hpp"
#include "agent/monitor.hpp"

namespace tasuki::race {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;

/// Work that had not ended when its call returned. Its lock comes before the monitor's.
struct late_work {
  std::mutex guard;
  std::map<handle, std::deque<work>> by_stream;
  std::atomic<bool> any{false};
};

late_work& late() {
  static auto* const all = new late_work;
  return *all;
}

struct running_body {
  std::shared_ptr<const body> in;
  std::vector<operation_ptr> enqueued{};
};

constinit thread_local running_body* current_body = nullptr;
constinit thread_local std::chrono::nanoseconds time_waited{};

byte_set rows_at(std::size_t address, std::size_t width, std::size_t pitch, std::size_t rows,
                 std::size_t planes = 1, std::size_t rows_per_plane = 0) {
  byte_set::builder all;
  for (std::size_t plane = 0; plane != planes; ++plane) {
    for (std::size_t row = 0; row != rows; ++row) {
      const std::size_t begin = address + (((plane * rows_per_plane) + row) * pitch);
      all.add({begin, begin + width});
    }
  }
  return all.finish();
}

memory_place place_at(std::size_t address, bool is_host_side) {
  const monitor::turn now;
  const allocation* const in = now->checker.memory().find(address);
  if (in == nullptr) return is_host_side ? memory_place() : memory_kind::device;
  return is_host_side && !in->is_on_host() ? memory_kind::pinned : in->kind;
}

void describe(work& ended, bool is_late = false) {
  if (ended.code) {
    ended.touched = ended.table->read(*ended.code);
    ++monitor::counters().kernels;
    if (ended.table->overflowed()) monitor::count(gap::partial_footprint);
  }
  const monitor::turn now;
  if (is_late &&
      (now->checker.is_on_host(ended.touched.reads) || now->checker.is_on_host(ended.touched.writes)))
    monitor::count(gap::unwatched);
  ended.kind == work_kind::host_function ? now->checker.host_function_ends(ended.begun)
                                         : now->checker.describe(ended.begun, std::move(ended.touched));
}

void give_up_on(work& lost) {
  lost.code = nullptr;
  describe(lost);
  monitor::count(gap::no_footprint);
}

bool ends_later(const work& each) {
  return each.kind == work_kind::kernel || each.kind == work_kind::value_wait ||
         each.kind == work_kind::host_function;
}

clock::duration patience_for(const std::vector<work>& all, handle stream) {
  {
    const std::lock_guard lock(late().guard);
    if (late().by_stream.contains(stream)) return 0s;
    const monitor::turn now;
    const auto is_behind = [&](const operation& earlier) {
      return std::ranges::any_of(all, [&](const work& each) { return each.begun->after.includes(earlier.at); });
    };
    for (const auto& [other, waiting] : late().by_stream) {
      if (is_behind(*waiting.front().begun)) return 5ms;
    }
    if (now->checker.follows_host_function(*all.back().begun)) return 5ms;
  }
  if (std::ranges::any_of(all, [](const work& each) { return !each.code; })) return 5ms;
  return std::ranges::any_of(all, [](const work& each) { return each.code->may_wait; }) ? 200ms : 2s;
}

void wait_for(const launch_table& table, clock::duration patience) {
  const clock::time_point start = clock::now();
  clock::duration waited{};
  for (; !table.has_arrived() && waited < patience; waited = clock::now() - start)
    waited < 1ms ? std::this_thread::yield() : std::this_thread::sleep_for(50us);
  time_waited += waited;
}

}  // namespace

work kernel_work(const Sanitizer_LaunchData& launch) {
  work made{.name = launch.functionName, .code = code_of(launch.module, launch.functionName)};
  if (made.code) made.table = launch_table::take(launch.context, launch.hStream);
  if (!made.table || !made.table->attach(launch, *made.code)) {
    sanitizerSetLaunchCallbackData(launch.hLaunch, launch.function, launch.hStream, nullptr);
    made.code = nullptr;
  }
  return made;
}

work copy_work(const Sanitizer_MemcpyData& copy, std::size_t to_rows, std::size_t from_rows) {
  const bool between_hosts = copy.direction == SANITIZER_MEMCPY_DIRECTION_HOST_TO_HOST;
  const memory_place to =
      place_at(copy.dstAddress, between_hosts || copy.direction == SANITIZER_MEMCPY_DIRECTION_DEVICE_TO_HOST);
  const memory_place from =
      place_at(copy.srcAddress, between_hosts || copy.direction == SANITIZER_MEMCPY_DIRECTION_HOST_TO_DEVICE);
  const std::size_t planes = to_rows != 0 && from_rows != 0 ? copy.depth : 1;
  if (planes < copy.depth) monitor::count(gap::partial_footprint);
  ++monitor::counters().copies;
  return {
      .kind = work_kind::copy,
      .touched = {.reads = rows_at(copy.srcAddress, copy.width, copy.srcPitch, copy.height, planes, from_rows),
                  .writes = rows_at(copy.dstAddress, copy.width, copy.dstPitch, copy.height, planes, to_rows)},
      .blocks = copy_blocks(to, from, copy.isAsync != 0)};
}

work fill_work(const Sanitizer_MemsetData& fill) {
  ++monitor::counters().copies;
  return {.kind = work_kind::fill,
          .touched = {.writes = rows_at(fill.address, fill.width * fill.elementSize, fill.pitch,
                                        std::max<std::size_t>(fill.height, 1))},
          .blocks = fill_blocks(place_at(fill.address, false), fill.isAsync != 0)};
}

work value_work(work_kind kind, byte_range word) {
  work made{.kind = kind, .touched = {.system_scope = true}};
  (kind == work_kind::value_wait ? made.touched.flag_reads : made.touched.flag_writes) = byte_set(word);
  return made;
}

void begin(work& next, handle stream, origin_ptr by) {
  next.begun = monitor::turn()->checker.begin(stream, std::move(by),
                                              current_body != nullptr ? current_body->in : nullptr);
  if (current_body != nullptr) current_body->enqueued.push_back(next.begun);
}

void finish(std::vector<work> all, stream_ref on, CUcontext context) {
  collect();
  std::vector<work> awaited;
  for (work& each : all) {
    if (!ends_later(each)) {
      describe(each);
      monitor::turn()->checker.call_has_waited(*each.begun, each.blocks);
      continue;
    }
    // A table with nothing in it still tells when the stream has got that far.
    if (Sanitizer_StreamHandle unique = nullptr; each.kind != work_kind::kernel) {
      const own_calls ours;
      if (sanitizerGetStreamHandle(context, on.native, &unique) == SANITIZER_SUCCESS)
        each.table = launch_table::take(context, unique);
    }
    const bool is_coming = each.table && each.table->hand_over(on.native);
    if (is_coming && (each.code || each.kind != work_kind::kernel)) {
      awaited.push_back(std::move(each));
    } else {
      give_up_on(each);
    }
  }
  if (awaited.empty()) return;

  wait_for(*awaited.back().table, patience_for(awaited, on.key));
  for (work& each : awaited) {
    if (each.table->has_arrived()) {
      describe(each);
    } else {
      const std::lock_guard lock(late().guard);
      late().by_stream[on.key].push_back(std::move(each));
      late().any = true;
    }
  }
}

void collect() {
  late_work& all = late();
  if (!all.any.load()) return;
  const std::lock_guard lock(all.guard);
  for (auto& [stream, waiting] : all.by_stream) {
    for (; !waiting.empty() && waiting.front().table->has_arrived(); waiting.pop_front())
      describe(waiting.front(), true);
  }
  std::erase_if(all.by_stream, [](const auto& each) { return each.second.empty(); });
  all.any = !all.by_stream.empty();
}

void abandon(CUcontext context) {
  collect();
  const std::lock_guard lock(late().guard);
  const auto is_lost = [&](const work& each) { return each.table->context() == context; };
  for (auto& [stream, waiting] : late().by_stream) {
    std::ranges::for_each(waiting | std::views::filter(is_lost), give_up_on);
    std::erase_if(waiting, is_lost);
  }
  std::erase_if(late().by_stream, [](const auto& each) { return each.second.empty(); });
}

std::chrono::nanoseconds take_time_waited() { return std::exchange(time_waited, {}); }

void body_begins(std::shared_ptr<const body> in) {
  delete current_body;
  current_body = new running_body{std::move(in)};
}

void body_ended(stream_ref on) {
  const std::unique_ptr<running_body> ended(std::exchange(current_body, nullptr));
  if (ended) monitor::turn()->checker.end_body(ended->enqueued, on.key);
}

}  // namespace tasuki::race
