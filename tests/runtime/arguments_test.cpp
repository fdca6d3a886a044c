// Wrong arguments get a typed error that names the cause, and the runtime goes on.

#include <cstdint>
#include <cstdlib>

#include "support/spy.hpp"
#include "support/support.hpp"

namespace tasuki::testing::arguments_test {
namespace {

void expect_error(errc code, const std::string& cause, const std::function<void()>& call) {
  const std::optional<error> thrown = error_from(call);
  if (!thrown) FAIL() << "no error about " << cause;
  EXPECT_EQ(thrown->code(), code) << thrown->what();
  EXPECT_TRUE(contains(thrown->what(), cause));
}

class arguments : public ::testing::Test {
 protected:
  void TearDown() override {
    rt_.with(writes(data_)).submit([](stream s, words to) { add(s, to, 1); });
    EXPECT_TRUE(all_equal(data_, 1));
  }

  test_runtime rt_{{.max_pending_jobs = 1, .max_streams = 2, .max_jobs_per_stream = 4}};
  buffer<word> data_ = rt_.make_buffer<word>(10, {.name = "data"});
};

TEST_F(arguments, an_empty_handle) {
  const buffer<word> empty;
  const std::vector<std::function<void()>> calls{
      [&] { rt_.with(writes(data_), reads(empty)).launch(nothing); },
      [&] { rt_.with(writes(data_), reads(std::vector{data_, empty})).submit(nothing); },
      [&] { static_cast<void>(rt_.with(writes(token())).try_on_host(nothing)); },
      [&] { static_cast<void>(empty.host_read()); },
      [&] { static_cast<void>(empty.slice(0, 0)); },
      [&] { empty.clear_error(); },
      [&] { rt_.with(writes(data_)).after(job()).launch(nothing); }};
  for (const auto& each : calls) {
    expect_error(errc::invalid_argument, "empty", each);
    expect_error(errc::invalid_argument, "arguments_test.cpp:", each);
  }
  expect_error(errc::invalid_argument, "empty", [] { job().wait(); });
  expect_error(errc::invalid_argument, "empty", [] { job().then(nothing); });
}

TEST_F(arguments, a_null_function_pointer) {
  struct item {
    word value;
  };
  void (*const body)(stream, words) = nullptr;
  void (*const host_job)(std::span<word>) = nullptr;
  void (*const leased)(host_lease<word>) = nullptr;
  void (*const batched)(stream, batch<item>) = nullptr;
  int (*const make)(stream) = nullptr;
  const auto writing = rt_.with(writes(data_));
  const std::vector<std::pair<std::string, std::function<void()>>> calls{
      {"launch", [&] { writing.launch(body); }},
      {"launch_on", [&] { writing.launch_on(nullptr, body); }},
      {"submit", [&] { static_cast<void>(writing.try_submit(body)); }},
      {"on_host", [&] { writing.on_host(host_job); }},
      {"lease_then", [&] { writing.lease_then(leased); }},
      {"batch_kind", [&] { const batch_kind<item> kind(rt_, batched); }},
      {"graph", [&] { const graph<void(stream, words)> replayed(rt_, body); }},
      {"per_stream", [&] { const per_stream<int> objects(rt_, make); }}};
  for (const auto& [name, call] : calls) {
    for (const std::string& part : {name + " at ", std::string("arguments_test.cpp:"), std::string("null")})
      expect_error(errc::invalid_argument, part, call);
  }

  void (*const callback)(std::error_code) = nullptr;
  void (*const handler)(const health_report&) = nullptr;
  expect_error(errc::invalid_argument, "then: the function",
               [&] { rt_.with().launch(nothing).then(callback); });
  expect_error(errc::invalid_argument, "on_device_lost: the function", [&] { rt_.on_device_lost(handler); });

  void (*const no_release)() = nullptr;
  EXPECT_FALSE(adopt_options{.on_release = no_release}.on_release);
}

TEST_F(arguments, an_empty_std_function) {
  const std::function<void(stream, words)> body;
  const auto writing = rt_.with(writes(data_));
  expect_error(errc::invalid_argument, "null or empty", [&] { writing.launch(body); });
  expect_error(errc::invalid_argument, "null or empty", [&] { writing.submit(body); });
  expect_error(errc::invalid_argument, "null or empty",
               [&] { rt_.with().launch(nothing).then(std::function<void(std::error_code)>()); });
  const std::function<void(std::size_t)> element;
  const std::function<void(const mix_job&, thread_block)> block;
  expect_error(errc::invalid_argument, "for_each: the function",
               [&] { rt_.with().launch([&](stream s) { for_each(s, 1, element); }); });
  expect_error(errc::invalid_argument, "per_block: the function", [&] { const per_block each(block); });
  EXPECT_FALSE(adopt_options{.on_release = std::function<void()>()}.on_release);
  EXPECT_NO_THROW(static_cast<void>(data_.host_read()));
}

TEST_F(arguments, a_buffer_of_another_runtime) {
  runtime other({.max_streams = 1, .max_jobs_per_stream = 1});
  const auto foreign = other.make_buffer<word>(1, {.name = "foreign"});
  expect_error(errc::invalid_argument, "\"foreign\" belongs to another runtime",
               [&] { rt_.with(writes(data_), reads(foreign)).submit(nothing); });
}

TEST_F(arguments, a_slice_out_of_range) {
  for (const auto& range : {std::pair<std::size_t, std::size_t>{11, 0}, {5, 6}, {1, SIZE_MAX}, {SIZE_MAX, 2}}) {
    expect_error(errc::invalid_argument, "out of range for the 10 of buffer \"data\"",
                 [&] { static_cast<void>(data_.slice(range.first, range.second)); });
  }
  expect_error(errc::invalid_argument, "out of range",
               [&] { static_cast<void>(data_.slice(0, 4).slice(2, 3)); });
}

TEST_F(arguments, a_size_that_overflows_or_cannot_fit) {
  for (const placement where :
       {placement::mirrored, placement::device, placement::mapped, placement::managed}) {
    expect_error(errc::invalid_argument, "overflows",
                 [&] { static_cast<void>(rt_.make_buffer<word>(SIZE_MAX / 2, {.placement = where})); });
    for (const std::size_t bytes : {std::size_t{1} << 50, SIZE_MAX}) {
      expect_error(errc::out_of_memory, std::to_string(bytes),
                   [&] { static_cast<void>(rt_.make_buffer<char>(bytes, {.placement = where})); });
    }
  }
}

TEST_F(arguments, a_device_that_does_not_exist) {
  for (const int device : {-1, 4096}) {
    expect_error(errc::invalid_argument, "device " + std::to_string(device) + " does not exist",
                 [&] { const runtime other({.device = device}); });
  }
}

TEST_F(arguments, an_option_out_of_range) {
  expect_error(errc::invalid_argument, "max_pending_jobs",
               [] { const runtime other({.max_pending_jobs = 0}); });
  expect_error(errc::invalid_argument, "max_streams", [] { const runtime other({.max_streams = 0}); });
  expect_error(errc::invalid_argument, "max_jobs_per_stream",
               [] { const runtime other({.max_jobs_per_stream = 5000}); });
  expect_error(errc::invalid_argument, "spin", [] { const runtime other({.spin = -1us}); });
  expect_error(errc::out_of_memory, "cannot reserve 2048 device bytes",
               [] { const runtime other({.max_device_bytes = 1024, .reserve_device_bytes = 2048}); });
}

TEST(environment, settles_only_the_automatic_backend) {
  TASUKI_EXPECT_IN_CHILD([] {
    // NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs at either moment
    setenv("TASUKI_BACKEND", "gpu\n", 1);
    expect_error(errc::invalid_argument, R"(TASUKI_BACKEND is "gpu\u000a")", [] { const runtime rt; });
    EXPECT_EQ(runtime({.backend = backend_kind::cpu}).backend(), backend_kind::cpu);
    setenv("TASUKI_BACKEND", "cpu", 1);
    EXPECT_EQ(runtime().backend(), backend_kind::cpu);
    // NOLINTEND(concurrency-mt-unsafe)
  });
}

TEST(managed_placement, is_refused_without_concurrent_access) {
  spied_runtime rt({.max_streams = 1},
                   [](detail::device_info& info) { info.concurrent_managed_access = false; });
  expect_error(errc::unsupported, "concurrent managed access",
               [&] { static_cast<void>(rt->make_buffer<word>(1, {.placement = placement::managed})); });
}

}  // namespace
}  // namespace tasuki::testing::arguments_test
