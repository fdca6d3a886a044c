#include <pthread.h>

#include <csignal>
#include <cstdio>
#include <exception>
#include <tasuki/tasuki.hpp>

#include "arguments.hpp"
#include "protocol.hpp"
#include "server.hpp"
#include "service.hpp"

namespace http_server {
namespace {

void serve(const arguments& given) {
  const server_options listening{
      .address = given.address, .port = given.port, .threads = given.threads, .max_body_bytes = max_body_bytes};
  const service_options serving{.timeout = std::chrono::milliseconds(given.timeout_ms),
                                .max_batch = given.max_batch,
                                .max_delay = std::chrono::microseconds(given.max_delay_us),
                                .max_tenants = given.max_tenants,
                                .tenant_pending = given.tenant_pending};
  const tasuki::options limits{.max_pending_jobs = given.max_pending,
                               .max_pinned_bytes = given.memory_mib << 20};

  // Before any thread starts, so that all inherit the mask and only `sigwait` takes these.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  tasuki::runtime rt(limits);
  const service routes(rt, serving);
  server http(listening,
              [&](const request& asked, const responder& respond) { routes.handle(asked, respond); });
  std::printf("listening on %s port %d, with %s\n", listening.address.c_str(), http.port(),
              rt.device_name().c_str());
  static_cast<void>(std::fflush(stdout));

  int received = 0;
  sigwait(&stop_signals, &received);
  http.drain();   // first, because a request that is still arriving needs an open runtime
  rt.shutdown();  // the callbacks hold responders, and must be gone before the server is
}

}  // namespace
}  // namespace http_server

int main(int argc, char** argv) {
  try {
    http_server::serve(http_server::parse_arguments(argc, argv));
    return 0;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "http_server: %s\n", failure.what());
    return 1;
  }
}
