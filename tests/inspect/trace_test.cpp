// TASUKI_TRACE. Tracing lasts for a whole process, so a child writes each file and the test reads it.

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <boost/property_tree/json_parser.hpp>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "support/support.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): setenv comes before any thread, and exit is under test

namespace tasuki::testing::trace_test {
namespace {

using boost::property_tree::ptree;
using namespace std::string_literals;

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8};
constexpr auto increment = [](stream s, words to) { add(s, to, 1); };

std::filesystem::path path_for(pid_t reader) {
  return std::filesystem::temp_directory_path() / ("tasuki-trace-" + std::to_string(reader) + ".json");
}

void trace_for_parent() { setenv("TASUKI_TRACE", path_for(getppid()).c_str(), 1); }

struct slice {
  std::string name;
  std::string category;
  std::string row;
  int track;
  std::int64_t begin;  // nanoseconds
  std::int64_t end;
};

/// A trace as Perfetto understands it.
struct timeline {
  std::vector<slice> slices;
  std::set<std::pair<std::string, std::string>> arrows;  // each end as "category:name"

  explicit timeline(std::istream&& json) {  // NOLINT(cppcoreguidelines-rvalue-reference-param-not-moved)
    ptree root;
    read_json(json, root);
    std::map<int, std::string> rows;
    std::map<int, std::pair<std::string, std::string>> ends;
    for (const auto& [key, event] : root.get_child("traceEvents")) {
      const auto phase = event.get<std::string>("ph");
      const auto name = event.get<std::string>("name");
      const int track = event.get("tid", 0);
      const std::int64_t time = std::llround(event.get("ts", 0.0) * 1000);
      if (phase == "M") {
        rows[track] = event.get<std::string>("args.name");
      } else if (phase == "X") {
        const std::int64_t length = std::llround(event.get<double>("dur") * 1000);
        slices.push_back({name, event.get<std::string>("cat"), rows.at(track), track, time, time + length});
      } else {
        auto& [from, to] = ends[event.get<int>("id")];
        (phase == "s" ? from : to) = innermost(track, time);
      }
    }
    for (const auto& [id, arrow] : ends) {
      EXPECT_TRUE(!arrow.first.empty() && !arrow.second.empty()) << "arrow " << id << " has a loose end";
      arrows.insert(arrow);
    }
  }

  /// An arrow's end binds to this slice.
  [[nodiscard]] std::string innermost(int track, std::int64_t time) const {
    const slice* found = nullptr;
    for (const slice& each : slices) {
      const bool encloses = each.track == track && each.begin <= time && time < each.end;
      if (encloses && (found == nullptr || each.begin >= found->begin)) found = &each;
    }
    return found == nullptr ? "" : found->category + ':' + found->name;
  }

  [[nodiscard]] std::string row_of(const std::string& category, const std::string& name) const {
    const auto found =
        std::ranges::find_if(slices, [&](const slice& s) { return s.category == category && s.name == name; });
    return found == slices.end() ? "" : found->row;
  }

  /// Perfetto drops slices that overlap on one track without nesting.
  void expect_nesting() const {
    for (const slice& a : slices) {
      EXPECT_LE(0, a.begin);
      EXPECT_LT(a.begin, a.end);
      for (const slice& b : slices) {
        EXPECT_FALSE(a.track == b.track && a.begin < b.begin && b.begin < a.end && a.end < b.end)
            << a.name << " and " << b.name << " on " << a.row;
      }
    }
  }
};

class trace : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path_for(getpid())); }
  static std::ifstream written() { return std::ifstream{path_for(getpid())}; }
};

void relay() {
  trace_for_parent();
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(64, {.name = "baton"});
  const auto other = rt.make_buffer<word>(64, {.name = "other"});
  std::jthread([&] {
    pthread_setname_np(pthread_self(), "first");
    auto crossing = other.host_write();  // ends while the next one is held
    auto lease = data.host_write();
    crossing.release();
    lease.release();
    const gate kernel;
    const job produce = rt.with(writes(data)).name("produce").launch(kernel.body());
    std::jthread([&] {
      pthread_setname_np(pthread_self(), "second");
      rt.with(writes(data)).name("consume").launch(increment);
    }).join();
    EXPECT_FALSE(produce.wait_for(1ms));
  }).join();
  rt.with(writes(data)).name("save").on_host(nothing);
  const job queued = rt.with(reads(data)).name("queued").submit(nothing);
  rt.with().after(queued).name("follower").on_host(nothing);
}

TEST_F(trace, has_a_row_for_each_thread_and_stream_and_an_arrow_for_each_handoff) {
  TASUKI_EXPECT_IN_CHILD(relay);
  const timeline seen(written());
  seen.expect_nesting();
  EXPECT_TRUE(contains(seen.row_of("host", "lease to write baton"), "first"));
  EXPECT_TRUE(contains(seen.row_of("body", "produce"), "first"));
  EXPECT_TRUE(contains(seen.row_of("body", "consume"), "second"));
  EXPECT_TRUE(contains(seen.row_of("body", "queued"), "tasuki-dispatch"));
  EXPECT_TRUE(contains(seen.row_of("host", "save"), "thread"));
  EXPECT_TRUE(contains(seen.row_of("wait", "wait"), "first"));
  EXPECT_TRUE(contains(seen.row_of("device", "produce"), "stream"));
  EXPECT_TRUE(contains(seen.row_of("device", "consume"), "stream"));
  EXPECT_NE(seen.row_of("device", "produce"), seen.row_of("device", "consume"));

  const decltype(seen.arrows) expected{{"host:lease to write baton", "device:produce"},
                                       {"body:produce", "device:produce"},
                                       {"device:produce", "device:consume"},
                                       {"body:consume", "device:consume"},
                                       {"device:consume", "host:save"},
                                       {"host:save", "device:queued"},
                                       {"body:queued", "device:queued"},
                                       {"device:queued", "host:follower"}};
  EXPECT_EQ(seen.arrows, expected);
}

std::vector<std::string> sound_names() {
  return {R"("},{"ph":"X","name":"forged)",
          "back\\slash\\",
          "two\nlines\r\t",
          "nul\0inside"s,
          "\x1b[2J\x7f\xc2\x9b",
          "\xe8\xa5\xb7 \xf0\x9f\x8e\xbd \xe2\x80\xa8"};
}

void use_hostile_names() {
  trace_for_parent();
  pthread_setname_np(pthread_self(), "\"\\\n\xff");
  test_runtime rt(small);
  std::vector<std::string> names = sound_names();
  // The long ones put a limit on length inside a character, wherever it falls.
  std::string wide;
  for (int i = 0; i != 10'000; ++i) wide += "\xe8\xa5\xb7";
  names.insert(names.end(), {"bad \xff\xfe", "cut \xe8\xa5", "overlong \xc0\xa2", "surrogate \xed\xa0\x80",
                             wide, "x" + wide});
  for (const std::string& name : names) {
    const auto data = rt.make_buffer<word>(8, {.name = name});
    assign(data, 1);
    rt.with(writes(data)).name(name).launch(increment);
  }
}

TEST_F(trace, keeps_any_name_as_text) {
  TASUKI_EXPECT_IN_CHILD(use_hostile_names);
  const timeline seen(written());
  for (const std::string& name : sound_names()) {
    EXPECT_TRUE(contains(seen.row_of("body", name), "\"\\\n")) << name;
    EXPECT_TRUE(contains(seen.row_of("host", "lease to write " + name), "thread")) << name;
  }
  EXPECT_EQ(std::ranges::count(seen.slices, "device", &slice::category), 12);
  for (const slice& each : seen.slices) EXPECT_LT(each.name.size(), 1000);

  std::ifstream file = written();
  const std::string raw(std::istreambuf_iterator<char>(file), {});
  for (const char* part : {"\x1b", "\x7f", "\xc2\x9b", "\xff", "\xc0", "\xed\xa0"}) {
    EXPECT_EQ(raw.find(part), std::string::npos);
  }
}

constexpr int max_slices = 100'000;

void overflow() {
  trace_for_parent();
  test_runtime rt(small);
  const token guard = rt.make_token();
  rt.with().name("oldest").on_host(nothing).wait();
  const auto request = rt.with(writes(guard));
  for (int i = 0; i != max_slices + 500; ++i) request.lease().release();
  rt.with().name("newest").on_host(nothing).wait();
}

TEST_F(trace, is_bounded_and_keeps_the_newest) {
  TASUKI_EXPECT_IN_CHILD(overflow);
  // Parsing it all would take seconds. It has an event on each line, so those of the leases can be left out.
  std::ifstream file = written();
  std::string rest;
  int slices = 0;
  for (std::string line; std::getline(file, line);) {
    slices += line.starts_with(R"({"ph":"X")") ? 1 : 0;
    if (line.find("lease to write") == std::string::npos) rest += line;
  }
  EXPECT_EQ(slices, max_slices);
  const timeline seen{std::istringstream(rest)};
  EXPECT_EQ(seen.row_of("host", "oldest"), "");
  EXPECT_NE(seen.row_of("host", "newest"), "");
}

void exit_with_the_second_runtime_open() {
  trace_for_parent();
  test_runtime(small).with().name("one").launch(nothing);
  test_runtime rt(small);
  rt.with().name("two").launch(nothing).wait();
  std::exit(0);
}

TEST_F(trace, covers_every_runtime_and_is_written_at_exit) {
  TASUKI_EXPECT_IN_CHILD(exit_with_the_second_runtime_open);
  const timeline seen(written());
  EXPECT_TRUE(contains(seen.row_of("device", "one"), "stream"));
  EXPECT_TRUE(contains(seen.row_of("device", "two"), "stream"));
  EXPECT_NE(seen.row_of("device", "one"), seen.row_of("device", "two"));
}

void name_a_file_that_cannot_be_made() {
  setenv("TASUKI_TRACE", (path_for(getppid()) / "missing.json").c_str(), 1);
  const auto start = [] { const runtime rt(small); };
  EXPECT_EQ(code_of(start), errc::invalid_argument);
  EXPECT_TRUE(contains(text_of(start), "missing.json"));
}

TEST_F(trace, a_file_that_cannot_be_written_is_an_error_at_the_start) {
  TASUKI_EXPECT_IN_CHILD(name_a_file_that_cannot_be_made);
}

}  // namespace
}  // namespace tasuki::testing::trace_test

// NOLINTEND(concurrency-mt-unsafe)
