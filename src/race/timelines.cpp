#include "race/timelines.hpp"

namespace tasuki::race {

bool timelines::add_stream(handle stream, stream_facts facts) {
  end_stream(stream);
  std::size_t index = 1;
  const auto is_spare = [&] {
    return all_[index].ended && clock_of(host).includes({index, clock_of(index).count(index)});
  };
  while (index != all_.size() && !is_spare()) ++index;

  bool exact = true;
  if (index >= max_timelines && index == all_.size()) {
    for (std::size_t each = 1; each != all_.size(); ++each) {
      if (!all_[each].ended) continue;
      host_waits(clock_of(each));
      index = each;
      exact = false;
    }
  }
  if (index == all_.size()) all_.emplace_back();
  // Its steps go on counting, so that old clocks stay true.
  all_[index] = {clock_of(host), facts};
  indices_[stream] = index;
  return exact;
}

void timelines::end_stream(handle stream) {
  if (const auto gone = indices_.extract(stream)) all_[gone.mapped()].ended = true;
}

/// The legacy stream and the blocking streams of its context wait for each other's earlier work.
void timelines::add_predecessors(std::size_t index, vector_clock& into) const {
  into.join(clock_of(host));
  const stream_facts own = all_[index].facts;
  if (own.kind == stream_kind::non_blocking) return;
  const stream_kind partner = own.kind == stream_kind::legacy ? stream_kind::blocking : stream_kind::legacy;
  for (const timeline& each : all_) {
    if (each.facts.kind == partner && each.facts.context == own.context) into.join(each.clock);
  }
}

std::size_t timelines::enter(handle stream) {
  const std::size_t index = indices_.at(stream);
  add_predecessors(index, all_[index].clock);
  return index;
}

moment timelines::step() {
  const moment next{host, clock_of(host).count(host) + 1};
  all_[host].clock.include(next);
  return next;
}

moment timelines::step(handle stream) {
  const std::size_t index = enter(stream);
  const moment next{index, clock_of(index).count(index) + 1};
  all_[index].clock.include(next);
  return next;
}

void timelines::record(handle event, handle stream) { events_[event] = clock_of(enter(stream)); }

void timelines::wait(handle stream, handle event) {
  const std::size_t index = enter(stream);
  if (const auto found = events_.find(event); found != events_.end()) all_[index].clock.join(found->second);
}

void timelines::host_waits(handle event) {
  if (const auto found = events_.find(event); found != events_.end()) host_waits(found->second);
}

vector_clock timelines::ahead_of(handle stream) const {
  const std::size_t index = indices_.at(stream);
  vector_clock all = clock_of(index);
  add_predecessors(index, all);
  return all;
}

vector_clock timelines::all_of(handle context) const {
  vector_clock all;
  for (const timeline& each : all_) {
    if (context == all_contexts || each.facts.context == context) all.join(each.clock);
  }
  return all;
}

void timelines::mark_event(handle event, handle other) {
  vector_clock& marked = events_[event];
  if (const auto found = events_.find(other); found != events_.end()) marked.join(found->second);
}

void timelines::link(moment later, const vector_clock& earlier) {
  for (timeline& each : all_) {
    if (each.clock.includes(later)) each.clock.join(earlier);
  }
  for (auto& [event, clock] : events_) {
    if (clock.includes(later)) clock.join(earlier);
  }
}

}  // namespace tasuki::race
