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
#include "http_server/check/client.hpp"
#include "http_server/protocol.hpp"
#include "http_server/service.hpp"
#include "sandbox.hpp"

namespace http_server {
namespace {

using namespace std::chrono_literals;
using example_tests::child;
using example_tests::sandbox;

constexpr tasuki::options small{.max_streams = 4, .max_jobs_per_stream = 8};
constexpr service_options patient{.timeout = 1h};
/// A request stays in the queue until a second one fills its batch.
constexpr service_options in_pairs{.timeout = 1h, .max_batch = 2, .max_delay = 30min};

std::string floats(const std::vector<float>& values) { return to_body(values); }

std::string taps(std::vector<float> first) {
  first.resize(tap_count);
  return floats(first);
}

std::string header_expecting(std::size_t bytes) {
  return "POST /filter HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: " +
         std::to_string(bytes) + "\r\n\r\n";
}

std::string header_with(const std::string& fields) {
  return "POST /filter HTTP/1.1\r\nHost: localhost\r\n" + fields + "\r\n\r\n";
}

std::string chunked_header() { return header_with("Transfer-Encoding: chunked"); }

std::string repeated(const std::string& part, std::size_t times) {
  std::string all;
  while (times-- != 0) all += part;
  return all;
}

testing::AssertionResult contains(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << text << "\nlacks: " << part;
}

testing::AssertionResult is(const reply& got, int status, const std::string& part) {
  if (got.status != status) return testing::AssertionFailure() << got.header << got.body;
  return contains(got.body, part);
}

bool eventually(const std::function<bool()>& condition) {
  const auto end = std::chrono::steady_clock::now() + 20s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(200us);
  }
  return true;
}

/// Waits until /metrics has this line.
bool shows(std::uint16_t port, const std::string& line) {
  client observer(port);
  return eventually([&] { return !!contains(observer.ask("GET", "/metrics").body, '\n' + line + '\n'); });
}

/// Sends the bytes on a new connection, which stays open, and expects the server to answer and close it.
reply last_answer_to(std::uint16_t port, const std::string& bytes) {
  client user(port);
  user.send_bytes(bytes);
  reply got = user.receive();
  EXPECT_TRUE(contains(got.header, "Connection: close\r\n"));
  EXPECT_TRUE(user.closed());
  return got;
}

/// Sends each piece by itself. A whole exchange on another connection lets the server read the one before.
void send_apart(std::uint16_t port, const client& user, const std::vector<std::string>& pieces) {
  client other(port);
  for (const std::string& piece : pieces) {
    user.send_bytes(piece);
    other.ask("GET", "/healthz");
  }
}

server_options on_any_port() { return {.threads = 2, .max_body_bytes = max_body_bytes}; }

/// The server as `main` puts it together.
struct site {
  explicit site(const service_options& serving = patient, const tasuki::options& limits = small)
      : rt(limits),
        routes(rt, serving),
        http(on_any_port(),
             [this](const request& asked, const responder& respond) { routes.handle(asked, respond); }) {}
  ~site() {
    http.drain();
    rt.shutdown();
  }

  tasuki::runtime rt;
  service routes;
  server http;
  std::uint16_t port = http.port();
};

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

TEST(http_protocol, gives_413_one_byte_over_the_limit_even_to_a_client_that_sends_it_all) {
  const site running;
  for (const std::size_t bytes : {max_body_bytes + 1, 100 * max_body_bytes}) {
    client user(running.port);
    EXPECT_TRUE(is(user.ask("POST", "/filter", std::string(bytes, '\0')), 413, "65536 bytes"));
    EXPECT_TRUE(user.closed());
  }
}

TEST(http_protocol, holds_a_chunked_body_to_the_same_limit) {
  const site running;
  client user(running.port);
  const std::string start = "POST /filter HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n";
  const std::string half = "8000\r\n" + std::string(0x8000, '\0') + "\r\n";
  user.send_bytes(start + half + half + "0\r\n\r\n");
  EXPECT_EQ(user.receive().body.size(), max_body_bytes);
  user.send_bytes(start + half + half + "4\r\n1234\r\n0\r\n\r\n");
  EXPECT_EQ(user.receive().status, 413);
}

TEST(http_protocol, gives_400_at_once_for_raw_samples_that_are_said_to_be_chunked) {
  const site running;
  // 0.7 is "333?", which begins as a chunk's size does.
  for (const std::string& raw : {floats({16}), floats({0.7F}), floats({0.1F, 0.2F}), "1;" + floats({16}),
                                 "4\r\n" + floats({16, 0.7F}), std::string(100 * max_body_bytes, '\0')}) {
    EXPECT_TRUE(is(last_answer_to(running.port, chunked_header() + raw), 400, "bad chunk"));
  }
}

TEST(http_protocol, gives_400_for_a_chunk_line_or_trailers_that_do_not_end) {
  const site running;
  for (const std::string& endless :
       {repeated("0", 100'000), "4;name=" + repeated("x", 100'000), "0\r\nName: " + repeated("x", 100'000),
        "4\r\n1234\r\n0\r\n" + repeated("Name: value\r\n", 10'000)}) {
    EXPECT_TRUE(is(last_answer_to(running.port, chunked_header() + endless), 400, "8192 bytes"));
  }
}

TEST(http_protocol, gives_431_for_a_header_that_does_not_end_however_it_arrives) {
  const site running;
  const std::string start = "GET /healthz HTTP/1.1\r\n";
  const std::string field = "Name: " + repeated("x", 1000) + "\r\n";
  for (const std::string& endless : {"GET /" + repeated("x", 100'000),
                                     start + "Name: " + repeated("x", 100'000), start + repeated(field, 100)}) {
    EXPECT_TRUE(is(last_answer_to(running.port, endless), 431, "8192 bytes"));
  }
  client user(running.port);
  user.send_bytes(start + repeated(field, 8) + "\r\n");
  EXPECT_EQ(user.receive().status, 200);
  send_apart(running.port, user, {start});
  send_apart(running.port, user, std::vector(9, field));
  EXPECT_EQ(user.receive().status, 431);
}

TEST(http_protocol, takes_chunks_with_extensions_and_trailers_a_byte_at_a_time) {
  const site running;
  const auto answer_to = [&](const std::string& body) {
    std::vector<std::string> pieces{chunked_header()};
    for (const char each : body) pieces.emplace_back(1, each);
    client user(running.port);
    send_apart(running.port, user, pieces);
    return user.receive();
  };
  EXPECT_EQ(
      answer_to("4;a=\"b c\"\r\n" + floats({16}) + "\r\n04\r\n" + floats({32}) + "\r\n0\r\nSum: 1\r\n\r\n")
          .body,
      floats({1, 3}));
  EXPECT_TRUE(is(answer_to("0\r\n\r\n"), 400, "not 0 bytes"));
}

TEST(http_protocol, gives_415_for_a_body_that_is_labelled_as_another_format) {
  const site running;
  const auto answer_to = [&](const std::string& type) {
    client user(running.port);
    user.send_bytes(header_with("Content-Length: 4\r\nContent-Type: " + type) + floats({16}));
    return user.receive();
  };
  for (const std::string type :
       {"audio/wav", "Application/JSON; charset=utf-8", "text/csv", "multipart/form-data"})
    EXPECT_TRUE(is(answer_to(type), 415, "float32")) << type;
  for (const std::string type : {"application/octet-stream", "application/x-www-form-urlencoded"})
    EXPECT_EQ(answer_to(type).body, floats({1})) << type;
}

TEST(http_protocol, gives_415_for_any_content_coding) {
  const site running;
  for (const std::string coding :
       {"gzip", "br", "identity, GZIP", "identity\r\nContent-Encoding: zstd", "gzip\r\nExpect: 100-continue"}) {
    const reply got = last_answer_to(
        running.port, header_with("Content-Length: 4\r\nContent-Encoding: " + coding) + floats({16}));
    EXPECT_TRUE(is(got, 415, "Content-Encoding")) << coding;
    EXPECT_TRUE(contains(got.header, "Accept-Encoding: identity\r\n"));
  }
  client user(running.port);
  user.send_bytes(header_with("Content-Length: 4\r\nContent-Encoding: Identity") + floats({16}));
  EXPECT_EQ(user.receive().body, floats({1}));
}

TEST(http_protocol, refuses_any_transfer_coding_but_chunked) {
  const site running;
  const auto answer_to = [&](const std::string& coding) {
    return last_answer_to(running.port, header_with("Transfer-Encoding: " + coding) + "4\r\n1234\r\n0\r\n\r\n");
  };
  for (const std::string coding : {"gzip, chunked", "gzip\r\nTransfer-Encoding: chunked"})
    EXPECT_TRUE(is(answer_to(coding), 501, "Transfer-Encoding")) << coding;
  for (const std::string coding : {"gzip", "chunked, gzip", "gzip\r\nContent-Length: 4"})
    EXPECT_TRUE(is(answer_to(coding), 400, "Transfer-Encoding")) << coding;
}

TEST(http_protocol, ignores_line_ends_between_requests) {
  const site running;
  client user(running.port);
  const std::string whole = header_with("Content-Length: 4") + floats({16});
  send_apart(running.port, user,
             {"\r\n" + whole + "\r\n" + whole + "\n", "\r", "\n", repeated("\r\n", 10'000) + whole});
  for (int i = 0; i != 3; ++i) EXPECT_EQ(user.receive().body, floats({1}));
}

TEST(http_protocol, sees_a_client_leave_after_a_stray_line_end) {
  const site running(in_pairs);
  std::optional<client> user(running.port);
  user->send("POST", "/filter", floats({16}));
  ASSERT_TRUE(shows(running.port, "tasuki_jobs_queued 1"));
  user->send_bytes("\r\n");
  user.reset();
  EXPECT_TRUE(shows(running.port, "tasuki_jobs_cancelled_total 1"));
}

TEST(http_protocol, serves_a_pipeline_that_is_longer_than_its_buffer) {
  const site running;
  client user(running.port);
  std::string all;
  for (int i = 0; i != 300; ++i)
    all += header_with("Content-Length: 4") + floats({16.0F * static_cast<float>(i)});
  user.send_bytes(all);
  for (int i = 0; i != 300; ++i) ASSERT_EQ(user.receive().body, floats({static_cast<float>(i)}));
}

TEST(http_protocol, says_continue_only_to_a_body_that_fits) {
  const site running;
  client user(running.port);
  user.send_bytes(header_expecting(4));
  ASSERT_EQ(user.receive().status, 100);
  user.send_bytes(floats({16}));
  EXPECT_EQ(user.receive().body, floats({1}));
  user.send_bytes(header_expecting(max_body_bytes + 4));
  EXPECT_EQ(user.receive().status, 413);
}

TEST(http_protocol, gives_400_for_what_is_not_http) {
  const site running;
  client user(running.port);
  user.send_bytes("hello there\r\n\r\n");
  EXPECT_TRUE(is(user.receive(), 400, "malformed HTTP"));
  EXPECT_TRUE(user.closed());
}

TEST(http_protocol, answers_head_without_a_body) {
  const site running;
  client user(running.port);
  user.send_bytes("HEAD /healthz HTTP/1.0\r\n\r\n");
  EXPECT_THROW(user.receive(), std::runtime_error) << "the stated length should not have come";
  EXPECT_TRUE(user.closed());
}

TEST(http_protocol, does_not_take_a_pipelined_request_for_leaving) {
  const site running(in_pairs);
  client user(running.port);
  user.send("POST", "/filter", floats({16}));
  ASSERT_TRUE(shows(running.port, "tasuki_jobs_queued 1"));
  user.send("GET", "/healthz");
  EXPECT_EQ(client(running.port).ask("POST", "/filter", floats({32})).body, floats({2}));
  EXPECT_EQ(user.receive().body, floats({1}));
  EXPECT_EQ(user.receive().body, "ok\n");
}

TEST(http_protocol, gives_500_when_the_handler_throws) {
  const server broken(on_any_port(),
                      [](const request&, const responder&) { throw std::runtime_error("oops"); });
  EXPECT_TRUE(is(client(broken.port()).ask("GET", "/"), 500, "oops"));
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
