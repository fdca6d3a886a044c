#include "server.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/beast/core/bind_handler.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>
#include <cerrno>
#include <chrono>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "framing.hpp"

namespace http_server {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using tcp = asio::ip::tcp;
using beast::error_code;
using namespace std::chrono_literals;

// For a client to send a request or to take a response. It also bounds how long a slow one delays the drain.
constexpr auto io_limit = 30s;

// For a header, for the line before a chunk, and for trailers. A connection holds no more unparsed input.
constexpr std::size_t max_header_bytes = 8192;

using request_parser = http::request_parser<http::string_body>;

/// The answer to a header that announces a body which would not reach the handler as the client meant it.
std::optional<response> refusal_of_coding(const request_parser& parsed) {
  const auto all_are = [&](http::field name, beast::string_view wanted) {
    const auto [first, last] = parsed.get().equal_range(name);
    return std::all_of(first, last, [&](const auto& field) {
      return field.value().empty() || beast::iequals(field.value(), wanted);
    });
  };
  if (parsed.get().count(http::field::transfer_encoding) != 0 && !parsed.chunked())
    return response{400, "malformed HTTP: Transfer-Encoding must end with chunked\n"};
  if (!all_are(http::field::transfer_encoding, "chunked"))
    return response{501, "the only Transfer-Encoding is chunked\n"};
  if (!parsed.is_done() && !all_are(http::field::content_encoding, "identity"))
    return response{415, "send the body as it is, with no Content-Encoding\n"};
  // Not a list of the good types, because clients such as curl label raw bytes as a form.
  for (const beast::string_view other : {"audio/", "image/", "multipart/", "text/", "application/json"}) {
    if (!parsed.is_done() &&
        beast::iequals(parsed.get()[http::field::content_type].substr(0, other.size()), other))
      return response{415, "send raw float32 samples, as application/octet-stream\n"};
  }
  return std::nullopt;
}

struct shared_state {
  handler handle;
  std::size_t max_body_bytes;
  std::stop_source draining{};
  asio::io_context io{};
};

/// One client's requests, one at a time. All its steps run on its socket's strand.
class connection : public std::enable_shared_from_this<connection> {
 public:
  connection(shared_state& shared, tcp::socket socket)
      : work_(shared.io.get_executor()), shared_(shared), stream_(std::move(socket)) {}

  void start() {
    post([](connection& self) { self.next_request(); });
    on_drain_.emplace(shared_.draining.get_token(), [weak = weak_from_this()] {
      if (const auto kept = weak.lock()) kept->post([](connection& self) { self.close_if_idle(); });
    });
  }

 private:
  template <class Step>
  void post(Step step) {
    asio::post(stream_.get_executor(),
               [self = shared_from_this(), step = std::move(step)]() mutable { step(*self); });
  }

  template <class Member>
  auto then(Member next) {
    return beast::bind_front_handler(next, shared_from_this());
  }

  [[nodiscard]] std::string_view unparsed() const {
    return {static_cast<const char*>(input_.data().data()), input_.size()};
  }

  void next_request() {
    parser_.emplace();
    parser_->header_limit(max_header_bytes);
    parser_->body_limit(shared_.max_body_bytes);
    header_bytes_ = 0;
    stream_.expires_after(io_limit);
    parse();
  }

  /// In place of Beast's `async_read`, which keeps any amount of input in search of a line's end.
  void parse() {
    if (!parser_->got_some()) input_.consume(leading_line_ends(unparsed()));
    while (!parser_->is_done()) {
      if (input_.size() == 0) return read_more();
      const bool in_header = !parser_->is_header_done();
      error_code failure;
      const std::size_t taken = parser_->put(input_.data(), failure);
      input_.consume(taken);
      if (in_header) header_bytes_ += taken;
      // Beast's own limit starts again whenever the input ends with a line.
      if (in_header && header_bytes_ > max_header_bytes) failure = http::error::header_limit;
      if (failure == http::error::need_more) return read_more();
      if (failure) return refuse(failure);
      if (in_header && parser_->is_header_done()) return on_header();
    }
    on_request();
  }

  void read_more() {
    const bool in_body = parser_->is_header_done();  // where only the lines around chunks stay unparsed
    if (in_body && !could_begin_chunk(unparsed())) return refuse(http::error::bad_chunk);
    const std::size_t room = max_header_bytes - input_.size();
    if (room == 0) return refuse(in_body ? http::error::buffer_overflow : http::error::header_limit);
    stream_.async_read_some(input_.prepare(room), then(&connection::on_input));
    if (shared_.draining.stop_requested()) close_if_idle();
  }

  void on_input(error_code failure, std::size_t bytes) {
    input_.commit(bytes);
    if (!failure) return parse();
    if (failure == asio::error::eof && parser_->got_some()) refuse(http::error::partial_message);
  }

  void close_if_idle() {
    error_code ignored;
    if (!parser_->got_some() && input_.size() == 0 && stream_.socket().available(ignored) == 0)
      stream_.cancel();
  }

  static constexpr const char* tenant_field = "X-Tenant";

  void on_header() {
    if (auto answer = refusal_of_coding(*parser_)) return refuse(std::move(*answer));
    const auto& header = parser_->get();
    if (header.count(tenant_field) > 1) return refuse({400, "X-Tenant is given more than once\n"});
    if (header.version() < 11 || !beast::iequals(header[http::field::expect], "100-continue")) return parse();
    output_ = {http::status::continue_, 11};
    http::async_write(stream_, output_, then(&connection::on_continue_sent));
  }

  void on_continue_sent(error_code failure, std::size_t /*bytes*/) {
    if (!failure) parse();
  }

  void on_request() {
    input_.consume(leading_line_ends(unparsed()));
    auto& message = parser_->get();
    const auto target = message.target();
    const request asked{
        .method = message.method() == http::verb::head ? "GET" : std::string(message.method_string()),
        .path = std::string(target.substr(0, target.find('?'))),
        .tenant = std::string(message[tenant_field]),
        .body = std::move(message.body()),
        .client_left = client_left_.get_token()};
    const responder respond = [kept = shared_from_this()](response answer) {
      kept->post([answer = std::move(answer)](connection& self) mutable { self.send(std::move(answer)); });
    };
    handling_ = true;
    try {
      shared_.handle(asked, respond);
    } catch (const std::exception& thrown) {
      respond({500, std::string(thrown.what()) + '\n'});
    }
    watch_client({});
  }

  /// Nothing reads while the handler works, so without this a client that leaves would go unnoticed.
  void watch_client(error_code failure) {
    if (failure || !handling_) return;
    char byte = 0;
    const auto got = recv(stream_.socket().native_handle(), &byte, 1, MSG_PEEK | MSG_DONTWAIT);
    const bool stray = got > 0 && input_.size() == 0 && leading_line_ends({&byte, 1}) != 0;
    if (stray) recv(stream_.socket().native_handle(), &byte, 1, MSG_DONTWAIT);
    if (stray || (got < 0 && errno == EAGAIN)) {
      stream_.socket().async_wait(tcp::socket::wait_read, then(&connection::watch_client));
    } else if (got <= 0) {  // more would be a pipelined request, which has to wait its turn
      client_left_.request_stop();
    }
  }

  void refuse(error_code why) {
    const auto over = [](const std::string& part, std::size_t limit) {
      return part + " is over the limit of " + std::to_string(limit) + " bytes\n";
    };
    if (why == http::error::body_limit) return refuse({413, over("the body", shared_.max_body_bytes)});
    if (why == http::error::header_limit) return refuse({431, over("the header", max_header_bytes)});
    if (why == http::error::buffer_overflow)
      return refuse({400, over("a chunk's first line or the trailer", max_header_bytes)});
    refuse({400, "malformed HTTP: " + why.message() + '\n'});
  }

  /// Answers and closes, since there is no telling where the next request would begin.
  void refuse(response answer) {
    refused_ = true;
    send(std::move(answer));
  }

  void send(response answer) {
    handling_ = false;
    stream_.cancel();  // ends `watch_client`
    output_ = {};
    output_.result(answer.status);
    if (!answer.body.empty()) output_.set(http::field::content_type, answer.content_type);
    if (!answer.allow.empty()) output_.set(http::field::allow, answer.allow);
    if (answer.status == 415) output_.set(http::field::accept_encoding, "identity");
    output_.body() = std::move(answer.body);
    if (answer.status != 204) output_.prepare_payload();
    if (parser_->get().method() == http::verb::head) output_.body().clear();
    if (parser_->is_done()) output_.version(parser_->get().version());
    output_.keep_alive(!refused_ && parser_->keep_alive() && !shared_.draining.stop_requested());
    stream_.expires_after(io_limit);
    http::async_write(stream_, output_, then(&connection::on_sent));
  }

  void on_sent(error_code failure, std::size_t /*bytes*/) {
    if (failure) return;
    if (output_.keep_alive()) return next_request();
    // Closing with input unread would reset the connection, and the client might lose the response.
    stream_.socket().shutdown(tcp::socket::shutdown_send, failure);  // NOLINT(bugprone-unused-return-value)
    stream_.expires_after(2s);
    input_.clear();
    discard_input(failure, 0);
  }

  void discard_input(error_code failure, std::size_t /*bytes*/) {
    if (!failure) stream_.async_read_some(input_.prepare(4096), then(&connection::discard_input));
  }

  asio::executor_work_guard<asio::io_context::executor_type> work_;  // also while only a responder keeps us
  shared_state& shared_;
  beast::tcp_stream stream_;
  beast::flat_buffer input_;
  std::optional<request_parser> parser_;
  std::size_t header_bytes_ = 0;
  http::response<http::string_body> output_;
  bool handling_ = false;
  bool refused_ = false;
  std::stop_source client_left_;
  std::optional<std::stop_callback<std::function<void()>>> on_drain_;
};

}  // namespace

class server::listener {
 public:
  listener(const server_options& options, handler handle)
      : shared_{std::move(handle), options.max_body_bytes},
        acceptor_(asio::make_strand(shared_.io), {asio::ip::make_address(options.address), options.port}),
        pause_(acceptor_.get_executor()),
        port_(acceptor_.local_endpoint().port()) {
    accept();
  }

  void start_thread() {
    threads_.emplace_back([this] { shared_.io.run(); });
  }

  [[nodiscard]] std::uint16_t port() const noexcept { return port_; }

  void drain() {
    asio::post(acceptor_.get_executor(), [this] {
      acceptor_.close();
      shared_.draining.request_stop();
    });
    threads_.clear();  // `run` returns when the last connection has gone
  }

 private:
  void accept() {
    if (!acceptor_.is_open()) return;
    const tcp::socket::executor_type strand = asio::make_strand(shared_.io);
    acceptor_.async_accept(strand, [this](error_code failure, tcp::socket socket) {
      if (failure) {  // most likely out of descriptors, when trying again at once would spin
        pause_.expires_after(10ms);
        return pause_.async_wait([this](error_code) { accept(); });
      }
      socket.set_option(tcp::no_delay(true), failure);  // NOLINT(bugprone-unused-return-value)
      std::make_shared<connection>(shared_, std::move(socket))->start();
      accept();
    });
  }

  shared_state shared_;
  tcp::acceptor acceptor_;
  asio::steady_timer pause_;
  std::uint16_t port_;
  std::vector<std::jthread> threads_;
};

server::server(const server_options& options, handler handle) {
  try {
    listener_ = std::make_unique<listener>(options, std::move(handle));
    for (std::size_t i = 0; i != options.threads; ++i) listener_->start_thread();
  } catch (const std::exception& failure) {
    if (listener_) drain();
    throw std::runtime_error("cannot serve on " + options.address + " port " + std::to_string(options.port) +
                             ": " + failure.what());
  }
}

server::~server() { drain(); }

std::uint16_t server::port() const noexcept { return listener_->port(); }

void server::drain() { listener_->drain(); }

}  // namespace http_server
