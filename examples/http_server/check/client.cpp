#include "client.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <stdexcept>
#include <system_error>

namespace http_server {

client::client(std::uint16_t port) : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  if (socket_ < 0) throw std::system_error(errno, std::generic_category(), "socket");
  const timeval patience{.tv_sec = 60, .tv_usec = 0};
  setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  setsockopt(socket_, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
  const sockaddr_in to{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
  if (connect(socket_, reinterpret_cast<const sockaddr*>(&to), sizeof(to)) != 0) {
    const int reason = errno;
    close(socket_);
    throw std::system_error(reason, std::generic_category(), "connecting to port " + std::to_string(port));
  }
}

client::~client() { close(socket_); }

void client::send_bytes(std::string_view bytes) const {
  while (!bytes.empty()) {
    const auto sent = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) throw std::system_error(errno, std::generic_category(), "sending");
    if (sent > 0) bytes.remove_prefix(static_cast<std::size_t>(sent));
  }
}

void client::send(std::string_view method, std::string_view path, std::string_view body) const {
  std::string message(method);
  message.append(" ").append(path).append(" HTTP/1.1\r\nHost: localhost\r\nContent-Length: ");
  send_bytes(message.append(std::to_string(body.size())).append("\r\n\r\n").append(body));
}

reply client::receive() {
  const auto take = [this](std::size_t bytes) {
    std::string taken = input_.substr(0, bytes);
    input_.erase(0, bytes);
    return taken;
  };
  const auto need_more = [this] {
    if (!read_more()) throw std::runtime_error("the server closed the connection without a whole reply");
  };
  reply got;
  while (input_.find("\r\n\r\n") == std::string::npos) need_more();
  got.header = take(input_.find("\r\n\r\n") + 4);
  if (!got.header.starts_with("HTTP/1.")) throw std::runtime_error("the reply is not HTTP");
  got.status = std::stoi(got.header.substr(got.header.find(' ')));

  constexpr std::string_view field = "\r\nContent-Length:";
  const auto at = got.header.find(field);
  const std::size_t length = at == std::string::npos ? 0 : std::stoul(got.header.substr(at + field.size()));
  while (input_.size() < length) need_more();
  got.body = take(length);
  return got;
}

reply client::ask(std::string_view method, std::string_view path, std::string_view body) {
  send(method, path, body);
  return receive();
}

bool client::closed() { return input_.empty() && !read_more(); }

bool client::read_more() {
  std::array<char, 16'384> chunk;
  while (true) {
    const auto got = recv(socket_, chunk.data(), chunk.size(), 0);
    if (got >= 0) {
      input_.append(chunk.data(), static_cast<std::size_t>(got));
      return got != 0;
    }
    if (errno != EINTR) {
      throw std::system_error(errno == EAGAIN ? ETIMEDOUT : errno, std::generic_category(), "receiving");
    }
  }
}

}  // namespace http_server
