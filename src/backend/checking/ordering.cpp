#include "backend/checking/ordering.hpp"

#include <algorithm>
#include <mutex>

#include "backend/checking/findings.hpp"
#include "base/text.hpp"

namespace tasuki::detail {
namespace {

constexpr std::size_t no_stream = SIZE_MAX;  // nothing is ever ordered after its accesses

std::uintptr_t begin_of(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }
std::uintptr_t end_of(const memory_use& use) { return begin_of(use.data) + use.bytes; }

std::string race(const memory_use& use, bool other_writes, const use_label& other, const char* state) {
  return concat("race: ", *use.who, use.writes ? " writes " : " reads ", use.bytes, " bytes at ", use.data,
                "\n  with no ordering after the ", other_writes ? "write" : "read", " by ", *other, state);
}

}  // namespace

/// Runs `change` under the lock, and reports the conflict that it gives without.
template <class Change>
void ordering::checked(Change change) {
  std::unique_lock lock(guard_);
  if (stopped_) return;
  const std::string conflict = change();
  lock.unlock();
  if (!conflict.empty()) report_finding(finding_kind::race, conflict);
}

/// Work is enqueued by the host, so it also comes after all that the host has seen.
std::size_t ordering::index_of(stream_id stream) {
  const auto [known, is_new] = indices_.try_emplace(stream, streams_.size());
  if (is_new) streams_.emplace_back().include({known->second, 1});
  streams_[known->second].join(host_);
  return known->second;
}

ordering::event_clock ordering::advance(stream_id stream) {
  const std::size_t index = index_of(stream);
  auto so_far = std::make_shared<const vector_clock>(streams_[index]);
  streams_[index].include({index, so_far->count(index) + 1});
  return so_far;
}

void ordering::record(event_id event, stream_id stream) {
  const lock_guard lock(guard_);
  events_[event] = advance(stream);
}

ordering::event_clock ordering::clock_of(stream_id stream) {
  const lock_guard lock(guard_);
  return advance(stream);
}

ordering::event_clock ordering::clock_of(event_id event) {
  const lock_guard lock(guard_);
  const auto found = events_.find(event);
  return found == events_.end() ? nullptr : found->second;
}

void ordering::follow(stream_id stream, const event_clock& event) {
  const lock_guard lock(guard_);
  const std::size_t index = index_of(stream);
  if (event) streams_[index].join(*event);
}

void ordering::observe(const event_clock& event) {
  const lock_guard lock(guard_);
  if (event) host_.join(*event);
}

std::string ordering::find_conflict(const vector_clock& known, const void* key, const memory_use& use) const {
  const std::uintptr_t begin = begin_of(use.data);
  for (const auto& [holder, other] : open_) {
    if (holder != key && (use.writes || other.writes) && begin < end_of(other) &&
        begin_of(other.data) < end_of(use)) {
      return race(use, other.writes, other.who, ", which is still going on");
    }
  }
  const auto unordered = [&](const access& earlier) { return !known.includes(earlier.at); };
  auto at = shadow_.upper_bound(begin);
  if (at != shadow_.begin() && std::prev(at)->second.end > begin) --at;
  for (; at != shadow_.end() && at->first < end_of(use); ++at) {
    const auto& [end, write, reads] = at->second;
    if (write && unordered(*write)) return race(use, true, write->who, "");
    if (!use.writes) continue;
    if (const auto read = std::ranges::find_if(reads, unordered); read != reads.end()) {
      return race(use, false, read->who, "");
    }
  }
  return {};
}

/// Gives the first segment at or after the address, splitting one that spans it.
ordering::shadow::iterator ordering::cut_at(std::uintptr_t address) {
  const auto next = shadow_.lower_bound(address);
  if (next == shadow_.begin() || std::prev(next)->second.end <= address) return next;
  segment& spanning = std::prev(next)->second;
  const auto tail = shadow_.emplace_hint(next, address, spanning);
  spanning.end = address;
  return tail;
}

void ordering::replace(const void* data, std::size_t bytes, std::optional<access> write) {
  const std::uintptr_t end = begin_of(data) + bytes;
  const auto first = cut_at(begin_of(data));
  const auto next = shadow_.erase(first, cut_at(end));
  if (write) shadow_.emplace_hint(next, begin_of(data), segment{end, std::move(write)});
}

void ordering::add_read(const memory_use& use, const access& read) {
  cut_at(end_of(use));
  std::uintptr_t address = begin_of(use.data);
  for (auto at = cut_at(address); address != end_of(use); address = (at++)->second.end) {
    if (at == shadow_.end() || at->first != address) {
      const std::uintptr_t gap_end = at == shadow_.end() ? end_of(use) : std::min(at->first, end_of(use));
      at = shadow_.emplace_hint(at, address, segment{gap_end});
    }
    std::erase_if(at->second.reads, [&](const access& each) { return each.at.timeline == read.at.timeline; });
    at->second.reads.push_back(read);
  }
}

void ordering::enqueue(stream_id stream, const memory_use& use) {
  if (use.bytes == 0) return;
  checked([&] {
    const std::size_t index = index_of(stream);
    std::string conflict = find_conflict(streams_[index], nullptr, use);
    const access made{{index, streams_[index].count(index)}, use.who};
    if (use.writes) {
      replace(use.data, use.bytes, made);
    } else {
      add_read(use, made);
    }
    return conflict;
  });
}

void ordering::expect_apart(std::vector<std::pair<const void*, memory_use>> keyed) {
  std::erase_if(keyed, [](const auto& each) { return each.second.bytes == 0; });
  std::ranges::sort(keyed, {}, [](const auto& each) { return begin_of(each.second.data); });
  checked([&] {
    for (auto first = keyed.begin(); first != keyed.end(); ++first) {
      const auto& [key, use] = *first;
      for (auto next = first + 1; next != keyed.end() && begin_of(next->second.data) < end_of(use); ++next) {
        if (next->first != key && (use.writes || next->second.writes))
          return race(next->second, use.writes, use.who, ", in the same batch");
      }
    }
    return std::string();
  });
}

void ordering::open(const void* key, const memory_use& use) {
  if (use.bytes == 0) return;
  checked([&] {
    open_.emplace(key, use);
    return find_conflict(host_, key, use);
  });
}

void ordering::close(const void* key) {
  const lock_guard lock(guard_);
  open_.erase(key);
}

void ordering::free(const void* data, std::size_t bytes) {
  checked([&] {
    const auto pool = std::make_shared<const std::string>("the pool, taking the memory back,");
    std::string conflict = find_conflict(host_, nullptr, {data, bytes, true, pool});
    replace(data, bytes,
            access{{no_stream, 1}, std::make_shared<const std::string>("the pool, when its buffer was freed")});
    return conflict;
  });
}

void ordering::forget(const void* data, std::size_t bytes) {
  const lock_guard lock(guard_);
  replace(data, bytes, std::nullopt);
}

void ordering::stop() {
  const lock_guard lock(guard_);
  stopped_ = true;
}

std::size_t ordering::copy_user_of(const void* address, std::span<char> into) noexcept {
  const auto copy = [&](const use_label& who) { return who->copy(into.data(), into.size()); };
  const lock_guard lock(guard_);
  for (const auto& [key, use] : open_) {
    if (begin_of(use.data) <= begin_of(address) && begin_of(address) < end_of(use)) return copy(use.who);
  }
  const auto next = shadow_.upper_bound(begin_of(address));
  if (next == shadow_.begin() || std::prev(next)->second.end <= begin_of(address)) return 0;
  const segment& last = std::prev(next)->second;
  if (!last.reads.empty()) return copy(last.reads.back().who);
  return last.write ? copy(last.write->who) : 0;
}

}  // namespace tasuki::detail
