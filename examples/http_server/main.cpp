#include <pthread.h>

#include <csignal>
#include <cstdio>
#include <exception>
#include <tasuki/tasuki.hpp>

#include "flags.hpp"
#include "protocol.hpp"
#include "server.hpp"
#include "service.hpp"

namespace http_server {
namespace {

constexpr const char* help = R"(Usage: http_server [OPTION]...

Filters signals over HTTP, many requests to a kernel. Bodies are little-endian float32, up to 65536 bytes.

  POST /filter   samples x; answers y[n] = sum of h[k] * x[n - k], with zeros before the first sample
  PUT  /taps     16 finite coefficients h, which start as 1/16 each; answers 204
  GET  /healthz  200, or 503 once the device is lost
  GET  /metrics  the runtime's statistics, for Prometheus

  --address IP     where to listen (default 127.0.0.1); there is no authentication
  --port N         0 takes any free one, and it is printed (default 8080)
  --threads N      I/O threads (default 2)
  --max-pending N  unfinished jobs, beyond which requests get 503 (default 1024)
  --memory MIB     pinned memory for samples, beyond which requests get 503 (default 64)
  --timeout MS     for a request's job to begin, or it gets 504 (default 1000)
  --max-batch N    requests in one kernel (default 256)
  --max-delay US   how long a request may wait for its batch to fill (default 0)

SIGTERM or SIGINT answers the requests that have begun, and exits. TASUKI_BACKEND=cuda or cpu chooses
the backend. Exit status: 0 after a signal, 1 on a failure, 2 for a wrong command line.
)";

void serve(flags& given) {
  const server_options listening{.address = given.text("--address", "127.0.0.1"),
                                 .port = static_cast<std::uint16_t>(given.number("--port", 8080, 0, 65'535)),
                                 .threads = given.number("--threads", 2, 1, 256),
                                 .max_body_bytes = max_body_bytes};
  const service_options serving{
      .timeout = std::chrono::milliseconds(given.number("--timeout", 1000, 1, 3'600'000)),
      .max_batch = given.number("--max-batch", 256, 1, 65'536),
      .max_delay = std::chrono::microseconds(given.number("--max-delay", 0, 0, 3'600'000'000))};
  // All of it is reserved now, since growing the pinned pool would stall an I/O thread.
  const std::size_t memory = given.number("--memory", 64, 1, 65'536) << 20;
  const tasuki::options limits{.max_pending_jobs = given.number("--max-pending", 1024, 1, 1'000'000),
                               .max_pinned_bytes = memory,
                               .reserve_pinned_bytes = memory};
  given.refuse_others();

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
    http_server::flags given(argc, argv);
    if (given.help()) return std::fputs(http_server::help, stdout) < 0 ? 1 : 0;
    http_server::serve(given);
    return 0;
  } catch (const http_server::usage_error& wrong) {
    std::fprintf(stderr, "http_server: %s (see --help)\n", wrong.what());
    return 2;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "http_server: %s\n", failure.what());
    return 1;
  }
}
