#include "inspect/trace_file.hpp"

#include <algorithm>
#include <array>
#include <iomanip>
#include <map>
#include <ostream>
#include <set>
#include <tuple>

#include "base/range_map.hpp"
#include "base/text.hpp"

namespace tasuki::detail::trace {
namespace {

constexpr std::chrono::nanoseconds tick(2);

using arrow = std::pair<std::size_t, std::size_t>;

/// From each body to its work on the device, and from each use of a buffer to the next that conflicts with it.
/// The spans are in the order of their beginnings, which for conflicting ones is the order of the calls.
std::set<arrow> find_arrows(const std::vector<span>& spans) {
  struct users {
    std::vector<std::size_t> writer;  // at most one
    std::vector<std::size_t> readers;

    bool operator==(const users&) const = default;
  };
  std::map<std::uint64_t, range_map<users>> buffers;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::size_t> latest;  // of each call
  std::set<arrow> arrows;
  for (std::size_t i = 0; i != spans.size(); ++i) {
    const span& each = spans[i];
    const auto add_arrow = [&](std::size_t from) {
      if (spans[from].row != each.row) arrows.emplace(i, from);
    };
    const auto follow = [&](const std::pair<std::uint64_t, std::uint64_t>& call) {
      if (const auto found = latest.find(call); found != latest.end()) add_arrow(found->second);
    };
    if (each.what == span::kind::device) follow({each.runtime, each.call});
    std::ranges::for_each(each.after, follow);
    if (each.what != span::kind::wait) latest[{each.runtime, each.call}] = i;
    for (const span::buffer_use& use : each.buffers) {
      buffers[use.buffer].update(use.range, [&](users& last) {
        std::ranges::for_each(use.exclusive && !last.readers.empty() ? last.readers : last.writer, add_arrow);
        if (use.exclusive) {
          last = {{i}, {}};
        } else {
          last.readers.push_back(i);
        }
      });
    }
  }
  return arrows;
}

/// The host knows when work was enqueued and when it was seen to have finished. It began no earlier than what
/// it followed, or than the work before it on its stream.
void place_device_work(std::vector<span>& spans, const std::set<arrow>& arrows) {
  std::map<std::string, time_point> busy_until;
  auto next = arrows.begin();
  for (std::size_t i = 0; i != spans.size(); ++i) {
    span& each = spans[i];
    for (; next != arrows.end() && next->first == i; ++next) {
      each.begin = std::max(each.begin, spans[next->second].begin + tick);
    }
    if (each.what == span::kind::device) each.begin = std::max(each.begin, busy_until[each.row]);
    each.end = std::max(each.end, each.begin + tick);
    if (each.what == span::kind::device) busy_until[each.row] = each.end;
  }
}

/// Spans on one track must nest, and leases need not. Those that do not get further tracks of the same name.
std::vector<std::size_t> assign_tracks(const std::vector<span>& spans, std::vector<std::string>& names) {
  struct track {
    std::size_t id;
    std::vector<time_point> open;
  };
  std::vector<std::size_t> by_time(spans.size());
  for (std::size_t i = 0; i != spans.size(); ++i) by_time[i] = i;
  std::ranges::sort(by_time, [&](std::size_t a, std::size_t b) {
    return std::tie(spans[a].begin, spans[b].end) < std::tie(spans[b].begin, spans[a].end);
  });

  std::map<std::string, std::vector<track>> rows;
  std::vector<std::size_t> assigned(spans.size());
  for (const std::size_t i : by_time) {
    const span& each = spans[i];
    std::vector<track>& tracks = rows[each.row];
    auto fit = std::ranges::find_if(tracks, [&](track& candidate) {
      while (!candidate.open.empty() && candidate.open.back() <= each.begin) candidate.open.pop_back();
      return candidate.open.empty() || candidate.open.back() >= each.end;
    });
    if (fit == tracks.end()) {
      names.push_back(each.row);
      fit = tracks.insert(tracks.end(), {names.size(), {}});
    }
    fit->open.push_back(each.end);
    assigned[i] = fit->id;
  }
  return assigned;
}

double microseconds(duration time) { return std::chrono::duration<double, std::micro>(time).count(); }

}  // namespace

void write_json(std::ostream& out, std::vector<span> spans) {
  std::ranges::sort(spans, {}, [](const span& each) { return std::tuple(each.begin, each.what, each.call); });
  const std::set<arrow> arrows = find_arrows(spans);
  place_device_work(spans, arrows);
  std::vector<std::string> track_names;
  const std::vector<std::size_t> tracks = assign_tracks(spans, track_names);

  out.imbue(std::locale::classic());
  out << std::fixed << std::setprecision(3) << R"({"traceEvents":[)" << '\n'
      << R"({"ph":"M","pid":1,"name":"process_name","args":{"name":"tasuki"}})";
  for (std::size_t i = 0; i != track_names.size(); ++i) {
    out << ",\n"
        << R"({"ph":"M","pid":1,"tid":)" << i + 1 << R"(,"name":"thread_name","args":{"name":)"
        << quote(track_names[i]) << "}}";
  }
  const auto open_event = [&](const char* phase, std::size_t at) {
    out << ",\n"
        << R"({"ph":")" << phase << R"(","pid":1,"tid":)" << tracks[at] << R"(,"ts":)"
        << microseconds(spans[at].begin - spans.front().begin);
  };
  for (std::size_t i = 0; i != spans.size(); ++i) {
    constexpr std::array categories{"body", "device", "host", "wait"};
    const span& each = spans[i];
    open_event("X", i);
    out << R"(,"dur":)" << microseconds(each.end - each.begin) << R"(,"cat":")"
        << categories[static_cast<std::size_t>(each.what)] << R"(","name":)" << quote(each.name)
        << R"(,"args":{"call":)" << each.call << R"(,"source":")" << to_text(each.where) << R"("}})";
  }
  std::size_t id = 0;
  for (const auto& [to, from] : arrows) {
    ++id;
    open_event("s", from);
    out << R"(,"cat":"handoff","name":"handoff","id":)" << id << '}';
    open_event("f", to);
    out << R"(,"cat":"handoff","name":"handoff","bp":"e","id":)" << id << '}';
  }
  out << "\n]}\n";
}

}  // namespace tasuki::detail::trace
