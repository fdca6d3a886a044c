// The tenants of examples/http_server.

#include "http_site.hpp"

namespace http_server {
namespace {

void send_as(const client& user, const std::string& tenant) {
  user.send_bytes(header_with("X-Tenant: " + tenant + "\r\nContent-Length: 4") + floats({16}));
}

reply ask_as(std::uint16_t port, const std::string& tenant) {
  client user(port);
  send_as(user, tenant);
  return user.receive();
}

TEST(http_tenants, one_at_its_limit_gets_429_and_the_others_are_served) {
  service_options serving = in_pairs;
  serving.tenant_pending = 1;
  const site running(serving);
  client first(running.port);
  send_as(first, "a");
  ASSERT_TRUE(shows(running.port, R"(tasuki_tenant_jobs_pending{tenant="a"} 1)"));
  EXPECT_TRUE(is(ask_as(running.port, "a"), 429, "too many"));
  EXPECT_EQ(ask_as(running.port, "b").body, floats({1}));
  EXPECT_EQ(first.receive().body, floats({1}));
  EXPECT_TRUE(shows(running.port, R"(tasuki_tenant_refused_total{tenant="a"} 1)"));
  EXPECT_TRUE(shows(running.port, R"(tasuki_tenant_refused_total{tenant="b"} 0)"));
  EXPECT_TRUE(shows(running.port, R"(tasuki_tenant_jobs_succeeded_total{tenant="b"} 1)"));
}

TEST(http_tenants, a_new_one_replaces_an_idle_one_and_never_a_busy_one) {
  service_options serving = in_pairs;
  serving.max_tenants = 1;
  const site running(serving);
  client user(running.port);
  for (const std::string name : {"a", "b"}) {
    send_as(user, name);
    ASSERT_TRUE(shows(running.port, "tasuki_tenant_jobs_pending{tenant=\"" + name + "\"} 1"));
    EXPECT_EQ(ask_as(running.port, "c").status, 503);
    EXPECT_EQ(ask_as(running.port, name).status, 200);
    EXPECT_EQ(user.receive().status, 200);
  }
  EXPECT_FALSE(contains(user.ask("GET", "/metrics").body, R"(tenant="a")"));
}

TEST(http_tenants, names_stay_text_in_the_metrics) {
  const site running;
  EXPECT_EQ(ask_as(running.port, R"(x"} 9 \n é)").status, 200);
  EXPECT_TRUE(shows(running.port, R"(tasuki_tenant_jobs_succeeded_total{tenant="x\"} 9 \\n é"} 1)"));
}

TEST(http_tenants, a_name_that_is_no_short_text_gets_400) {
  const site running;
  EXPECT_EQ(ask_as(running.port, std::string(64, 'a')).status, 200);
  for (const std::string& name :
       {std::string(65, 'a'), std::string("caf\xe9"), std::string("a\tb"), std::string("a\r\nX-Tenant: b")})
    EXPECT_TRUE(is(ask_as(running.port, name), 400, "X-Tenant"));
}

}  // namespace
}  // namespace http_server
