#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>

namespace http_server {

struct request {
  std::string method;  ///< HEAD comes as GET.
  std::string path;    ///< Without the query.
  std::string tenant;  ///< The `X-Tenant` field, or empty.
  std::string body;
  std::stop_token client_left;
};

struct response {
  unsigned status = 200;
  std::string body{};
  std::string content_type = "text/plain; charset=utf-8";
  std::string allow{};  ///< For a 405.
};

/// Sends the response. Call it once, from any thread. It never waits, and keeps the connection until destroyed.
using responder = std::function<void(response)>;

/// Runs on the I/O threads, several at once, and so must not wait. An exception instead of a response gives
/// 500.
using handler = std::function<void(const request&, const responder&)>;

struct server_options {
  std::string address = "127.0.0.1";
  std::uint16_t port = 0;  ///< 0 takes any free one.
  std::size_t threads = 1;
  std::size_t max_body_bytes = 0;
};

/// HTTP/1.1 on Boost.Beast, which only server.cpp sees. It knows nothing of the device. Not thread-safe.
class server {
 public:
  /// Listens and starts the I/O threads. Throws `std::runtime_error` if the address cannot be had.
  server(const server_options& options, handler handle);
  /// Drains. No other thread may still be inside a responder, or destroying one.
  ~server();

  server(const server&) = delete;
  server& operator=(const server&) = delete;

  [[nodiscard]] std::uint16_t port() const noexcept;

  /// Stops listening, closes idle connections, and waits until every request that has begun has its answer.
  void drain();

 private:
  class listener;
  std::unique_ptr<listener> listener_;
};

}  // namespace http_server
