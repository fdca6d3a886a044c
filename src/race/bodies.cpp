#include "race/bodies.hpp"

#include "race/memory_map.hpp"

namespace tasuki::race {

void buffer_map::add(handle runtime, handle buffer, byte_range bytes, std::string description,
                     std::uint64_t now) {
  if (bytes.empty() || begins_.contains(buffer)) return;
  erase_overlapping(by_begin_, bytes);
  by_begin_.emplace(bytes.begin, entry{bytes, runtime, buffer, std::move(description), now});
  begins_[buffer] = bytes.begin;
}

void buffer_map::remove(handle buffer) {
  const auto gone = begins_.extract(buffer);
  if (!gone) return;
  const auto found = by_begin_.find(gone.mapped());
  if (found != by_begin_.end() && found->second.buffer == buffer) by_begin_.erase(found);
}

std::vector<finding> buffer_map::check(const body& in, const footprint& touched, std::uint64_t begun,
                                       bool stray) const {
  std::vector<finding> all;
  const byte_set written = touched.writes | touched.flag_writes;
  const auto report = [&](finding_kind kind, const byte_set& wrong) {
    for_each_reached(by_begin_, wrong, [&](const entry& each) {
      // A copy between runtimes is a body of one that reads a buffer of the other.
      if (each.runtime != in.runtime || each.born > begun) return;
      const byte_set bytes = wrong & byte_set(each.bytes);
      if (bytes.empty()) return;
      finding& added = all.emplace_back();
      added.kind = kind;
      added.first.writes = bytes.meets(written);
      added.job = in.job;
      added.buffer = each.description;
      added.extent = bytes.extent();
      added.bytes = bytes.size();
    });
  };
  const byte_set used = written | touched.reads | touched.flag_reads;
  if (stray) {
    report(finding_kind::stray_work, used & in.named);
  } else {
    report(finding_kind::unnamed, used - in.named);
    report(finding_kind::read_only, (written & in.named) - in.writable);
  }
  return all;
}

}  // namespace tasuki::race
