#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace http_server {

struct reply {
  int status = 0;
  std::string header;  ///< From the status line to the blank one.
  std::string body;
};

/// A blocking connection to a port of 127.0.0.1, with just enough HTTP for this server. Throws
/// `std::runtime_error` if the connection fails, or is silent for a minute. Not thread-safe.
class client {
 public:
  explicit client(std::uint16_t port);
  ~client();

  client(const client&) = delete;
  client& operator=(const client&) = delete;

  void send_bytes(std::string_view bytes) const;
  void send(std::string_view method, std::string_view path, std::string_view body = {}) const;
  reply receive();
  reply ask(std::string_view method, std::string_view path, std::string_view body = {});

  /// Waits for the server's next move, and says whether that was to close the connection.
  [[nodiscard]] bool closed();

 private:
  bool read_more();

  int socket_;
  std::string input_;
};

}  // namespace http_server
