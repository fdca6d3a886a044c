#pragma once

// examples/http_server in this process, where a test can see the runtime, and what its tests share.

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "http_server/check/client.hpp"
#include "http_server/protocol.hpp"
#include "http_server/service.hpp"

namespace http_server {

using namespace std::chrono_literals;

inline constexpr tasuki::options small{.max_streams = 4, .max_jobs_per_stream = 8};
inline constexpr service_options patient{.timeout = 1h};
/// A request stays in the queue until a second one fills its batch.
inline constexpr service_options in_pairs{.timeout = 1h, .max_batch = 2, .max_delay = 30min};

inline std::string floats(const std::vector<float>& values) { return to_body(values); }

inline std::string taps(std::vector<float> first) {
  first.resize(tap_count);
  return floats(first);
}

inline std::string header_expecting(std::size_t bytes) {
  return "POST /filter HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: " +
         std::to_string(bytes) + "\r\n\r\n";
}

inline std::string header_with(const std::string& fields) {
  return "POST /filter HTTP/1.1\r\nHost: localhost\r\n" + fields + "\r\n\r\n";
}

inline std::string chunked_header() { return header_with("Transfer-Encoding: chunked"); }

inline std::string repeated(const std::string& part, std::size_t times) {
  std::string all;
  while (times-- != 0) all += part;
  return all;
}

inline testing::AssertionResult contains(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << text << "\nlacks: " << part;
}

inline testing::AssertionResult is(const reply& got, int status, const std::string& part) {
  if (got.status != status) return testing::AssertionFailure() << got.header << got.body;
  return contains(got.body, part);
}

inline bool eventually(const std::function<bool()>& condition) {
  const auto end = std::chrono::steady_clock::now() + 20s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(200us);
  }
  return true;
}

/// Waits until /metrics has this line.
inline bool shows(std::uint16_t port, const std::string& line) {
  client observer(port);
  return eventually([&] { return !!contains(observer.ask("GET", "/metrics").body, '\n' + line + '\n'); });
}

/// Sends the bytes on a new connection, which stays open, and expects the server to answer and close it.
inline reply last_answer_to(std::uint16_t port, const std::string& bytes) {
  client user(port);
  user.send_bytes(bytes);
  reply got = user.receive();
  EXPECT_TRUE(contains(got.header, "Connection: close\r\n"));
  EXPECT_TRUE(user.closed());
  return got;
}

/// Sends each piece by itself. A whole exchange on another connection lets the server read the one before.
inline void send_apart(std::uint16_t port, const client& user, const std::vector<std::string>& pieces) {
  client other(port);
  for (const std::string& piece : pieces) {
    user.send_bytes(piece);
    other.ask("GET", "/healthz");
  }
}

inline server_options on_any_port() { return {.threads = 2, .max_body_bytes = max_body_bytes}; }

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

}  // namespace http_server
