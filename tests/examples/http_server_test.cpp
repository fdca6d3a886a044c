// examples/http_server, through real sockets: first in this process, where a test can see the runtime, and then
// as the programs that a user runs.

#include <gtest/gtest.h>

#include <atomic>
#include <csignal>
#include <limits>
#include <optional>
#include <sstream>
#include <thread>

#include "child.hpp"
#include "http_site.hpp"
#include "sandbox.hpp"

namespace http_server {
namespace {

using example_tests::child;
using example_tests::sandbox;

TEST(http_routes, filter_with_the_first_taps_and_then_with_new_ones) {
  const site running;
  client user(running.port);
  EXPECT_EQ(user.ask("POST", "/filter", floats({16, 32, 48})).body, floats({1, 3, 6}));
  EXPECT_EQ(user.ask("PUT", "/taps", taps({1, 10, 100})).status, 204);
  const reply got = user.ask("POST", "/filter?ignored", floats({1, 2, 3, 0}));
  EXPECT_EQ(got.status, 200);
  EXPECT_EQ(got.body, floats({1, 12, 123, 230}));
  EXPECT_TRUE(contains(got.header, "Content-Type: application/octet-stream\r\n"));
}

TEST(http_routes, give_400_for_a_malformed_body_and_keep_the_taps) {
  const site running;
  client user(running.port);
  EXPECT_TRUE(is(user.ask("POST", "/filter", ""), 400, "not 0 bytes"));
  EXPECT_TRUE(is(user.ask("POST", "/filter", "12345"), 400, "not 5 bytes"));
  EXPECT_TRUE(is(user.ask("PUT", "/taps", floats({1})), 400, "16 float32 taps"));
  EXPECT_TRUE(is(user.ask("PUT", "/taps", taps({1, std::numeric_limits<float>::infinity()})), 400, "finite"));
  EXPECT_EQ(user.ask("POST", "/filter", floats({16})).body, floats({1}));
}

TEST(http_routes, give_404_and_405) {
  const site running;
  client user(running.port);
  EXPECT_TRUE(is(user.ask("GET", "/"), 404, "/filter"));
  const reply got = user.ask("GET", "/filter");
  EXPECT_EQ(got.status, 405);
  EXPECT_TRUE(contains(got.header, "Allow: POST\r\n"));
}

TEST(http_routes, give_503_when_the_queue_is_full_and_then_recover) {
  site running(patient, {.max_pending_jobs = 1, .max_streams = 4, .max_jobs_per_stream = 8});
  client user(running.port);
  const tasuki::token guard = running.rt.make_token();
  auto held = running.rt.with(writes(guard)).lease();
  const tasuki::job filler = running.rt.with(reads(guard)).on_host([] {});
  EXPECT_TRUE(is(user.ask("POST", "/filter", floats({16})), 503, "overloaded"));
  EXPECT_TRUE(is(user.ask("PUT", "/taps", taps({5})), 503, "overloaded"));
  held.release();
  filler.wait();
  EXPECT_EQ(user.ask("POST", "/filter", floats({16})).body, floats({1}));
}

TEST(http_routes, give_503_when_memory_is_short_and_then_recover) {
  site running(patient, {.max_streams = 4, .max_jobs_per_stream = 8, .max_pinned_bytes = 3 * max_body_bytes});
  client user(running.port);
  const std::string largest(max_body_bytes, '\0');
  auto hog = running.rt.make_buffer<char>(2 * max_body_bytes, {.placement = tasuki::placement::mapped});
  EXPECT_TRUE(is(user.ask("POST", "/filter", largest), 503, "out of memory"));

  // Memory that is on its way back would be worth a wait, but not on an I/O thread.
  const tasuki::token guard = running.rt.make_token();
  auto held = running.rt.with(writes(guard)).lease();
  const tasuki::job last_use =
      running.rt.with(reads(guard), reads(std::exchange(hog, {}))).on_host([](auto) {});
  EXPECT_TRUE(is(user.ask("POST", "/filter", largest), 503, "overloaded"));
  held.release();
  last_use.wait();
  EXPECT_TRUE(is(user.ask("POST", "/filter", largest), 200, largest));
}

TEST(http_routes, give_504_for_a_missed_deadline) {
  const site running({.timeout = 20ms, .max_batch = 2, .max_delay = 30min});
  EXPECT_TRUE(is(client(running.port).ask("POST", "/filter", floats({16})), 504, "timed out"));
  EXPECT_TRUE(shows(running.port, "tasuki_jobs_timed_out_total 1"));
}

TEST(http_routes, keep_the_old_taps_when_a_client_leaves_its_swap) {
  const site running(in_pairs);
  client first(running.port);
  first.send("POST", "/filter", floats({16}));
  ASSERT_TRUE(shows(running.port, "tasuki_jobs_queued 1"));
  std::optional<client> swapper(running.port);
  swapper->send("PUT", "/taps", taps({5}));
  ASSERT_TRUE(shows(running.port, "tasuki_jobs_queued 2"));
  swapper.reset();
  ASSERT_TRUE(shows(running.port, "tasuki_jobs_cancelled_total 1"));
  EXPECT_EQ(client(running.port).ask("POST", "/filter", floats({32})).body, floats({2}));
  EXPECT_EQ(first.receive().body, floats({1}));
}

TEST(http_routes, cancel_the_job_of_a_client_that_leaves) {
  const site running(in_pairs);
  std::optional<client> user(running.port);
  user->send("POST", "/filter", floats({16}));
  ASSERT_TRUE(shows(running.port, "tasuki_jobs_queued 1"));
  user.reset();
  EXPECT_TRUE(shows(running.port, "tasuki_jobs_cancelled_total 1"));
  EXPECT_TRUE(shows(running.port, "tasuki_buffers 1")) << "only the taps should be left";
}

TEST(http_routes, follow_the_health_of_the_device) {
  site running(patient, {.backend = tasuki::backend_kind::cpu, .max_streams = 4, .max_jobs_per_stream = 8});
  client user(running.port);
  EXPECT_TRUE(is(user.ask("GET", "/healthz"), 200, "ok"));
  running.rt.with().submit([](tasuki::stream s) {
    tasuki::for_each(s, 1, [](std::size_t) { throw std::runtime_error("wild store"); });
  });
  ASSERT_TRUE(eventually([&] { return !running.rt.health(); }));
  EXPECT_TRUE(is(user.ask("GET", "/healthz"), 503, "wild store"));
  EXPECT_TRUE(is(user.ask("POST", "/filter", floats({16})), 503, "device lost"));
}

TEST(http_routes, give_metrics_in_the_text_format_of_prometheus) {
  const site running;
  client user(running.port);
  for (int i = 0; i != 3; ++i) ASSERT_EQ(user.ask("POST", "/filter", floats({16})).status, 200);
  const reply got = user.ask("GET", "/metrics");
  EXPECT_TRUE(contains(got.header, "Content-Type: text/plain; version=0.0.4\r\n"));
  EXPECT_TRUE(
      contains(got.body, "# TYPE tasuki_jobs_succeeded_total counter\ntasuki_jobs_succeeded_total 3\n"));
  std::istringstream lines(got.body);
  for (std::string help, type, sample;
       getline(lines, help) && getline(lines, type) && getline(lines, sample);) {
    const std::string name = sample.substr(0, sample.find(' '));
    EXPECT_TRUE(help.starts_with("# HELP " + name + ' ')) << help;
    EXPECT_EQ(type, "# TYPE " + name + (name.ends_with("_total") ? " counter" : " gauge"));
    EXPECT_GE(std::stod(sample.substr(name.size())), 0) << sample;
  }
}

std::uint16_t port_of(child& started) {
  const std::string line = started.read_line();
  const std::string start = "listening on 127.0.0.1 port ";
  if (!line.starts_with(start)) throw std::runtime_error("the server said: " + line);
  return static_cast<std::uint16_t>(std::stoi(line.substr(start.size())));
}

example_tests::outcome check(std::uint16_t port) {
  return sandbox().run("http_server_check --connections 16 --requests 64 --port " + std::to_string(port));
}

TEST(http_program, answers_what_has_begun_after_sigterm) {
  child program({"http_server", "--port=0", "--timeout=3600000", "--max-batch=2", "--max-delay=1800000000"});
  const std::uint16_t port = port_of(program);
  {
    client idle(port);
    client queued(port);
    client arriving(port);
    ASSERT_EQ(idle.ask("GET", "/healthz").status, 200);
    idle.send_bytes("\r\n");
    queued.send("POST", "/filter", floats({16}));
    ASSERT_TRUE(shows(port, "tasuki_jobs_queued 1"));
    arriving.send_bytes(header_expecting(4));
    ASSERT_EQ(arriving.receive().status, 100);

    program.signal(SIGTERM);
    const auto signalled = std::chrono::steady_clock::now();
    ASSERT_TRUE(idle.closed());
    EXPECT_LT(std::chrono::steady_clock::now() - signalled, 20s) << "the idle limit closed it, not the drain";
    arriving.send_bytes(floats({32}));
    EXPECT_EQ(arriving.receive().body, floats({2}));
    const reply got = queued.receive();
    EXPECT_EQ(got.body, floats({1}));
    EXPECT_TRUE(contains(got.header, "Connection: close\r\n"));
  }
  EXPECT_EQ(program.wait(), 0);
}

TEST(http_program, passes_the_check_and_never_waits_in_the_library) {
  child program({"http_server", "--port", "0", "--threads", "4", "--max-pending", "8"});
  const std::uint16_t port = port_of(program);
  const auto waits = [&] {
    const std::string all = client(port).ask("GET", "/metrics").body;
    const std::string name = "\ntasuki_host_waits_total ";
    return std::stoi(all.substr(all.find(name) + name.size()));
  };
  const int at_start = waits();
  const auto checked = check(port);
  EXPECT_EQ(checked.status, 0) << checked.err;
  EXPECT_TRUE(contains(checked.out, "1024 replies matched"));
  EXPECT_EQ(waits(), at_start);
  program.signal(SIGINT);
  EXPECT_EQ(program.wait(), 0);
}

TEST(http_program, explains_a_wrong_command_line_and_a_port_in_use) {
  const sandbox folder;
  const server occupant(on_any_port(), {});
  const auto says = [&](const std::string& command, int status, const std::string& part) {
    const auto ended = folder.run(command);
    EXPECT_EQ(ended.status, status) << command;
    EXPECT_TRUE(contains(ended.out + ended.err, part));
  };
  says("http_server --help", 0, "POST /filter");
  says("http_server --port 65536", 2, "--port: '65536' is not a whole number from 0 to 65535");
  says("http_server --port 0 --threads", 2, "--threads: 1 required");
  says("http_server --port 0 --treads 2", 2, "--treads");
  says("http_server --port 0 --address nonsense", 1, "cannot serve on nonsense");
  says("http_server --port " + std::to_string(occupant.port()), 1, "in use");
  says("http_server_check", 2, "--port is required");
}

/// Runs the check against the real routes, with `alter(count, taps)` in place of the check's count-th set. No
/// sample is filtered until the check knows that its second set has arrived.
example_tests::outcome check_with_taps(const std::function<std::string(int, const std::string&)>& alter) {
  tasuki::runtime rt(small);
  const service routes(rt, patient);
  std::atomic<int> swaps{0};
  server http(on_any_port(), [&](request asked, const responder& respond) {
    if (asked.path == "/filter" && swaps < 3) return respond({503});
    if (asked.path == "/taps") asked.body = alter(++swaps, asked.body);
    routes.handle(asked, respond);
  });
  auto checked = check(http.port());
  http.drain();
  rt.shutdown();
  return checked;
}

TEST(http_check, rejects_replies_from_a_mix_of_two_sets) {
  std::string previous = taps({});
  const auto checked = check_with_taps([&](int, const std::string& fresh) {
    const std::size_t last = fresh.size() - sizeof(float);
    return fresh.substr(0, last) + std::exchange(previous, fresh).substr(last);
  });
  EXPECT_EQ(checked.status, 1);
  EXPECT_TRUE(contains(checked.err, "wrong reply"));
}

TEST(http_check, rejects_replies_from_a_set_that_had_been_replaced) {
  std::string first;
  const auto checked = check_with_taps([&](int count, const std::string& fresh) {
    if (count == 1) first = fresh;
    return first;
  });
  EXPECT_EQ(checked.status, 1);
  EXPECT_TRUE(contains(checked.err, "wrong reply"));
}

}  // namespace
}  // namespace http_server
