// What examples/http_server makes of odd and wrong HTTP.

#include "http_site.hpp"

namespace http_server {
namespace {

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

}  // namespace
}  // namespace http_server
