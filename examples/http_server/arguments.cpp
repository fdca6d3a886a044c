#include "arguments.hpp"

#include <CLI/CLI.hpp>
#include <cstdlib>

#include "command_line.hpp"

namespace http_server {
namespace {

constexpr const char* summary =
    R"(Filters signals over HTTP, many requests to a kernel. Bodies are little-endian float32, up to 65536 bytes.

  POST /filter   samples x; answers y[n] = sum of h[k] * x[n - k], with zeros before the first sample
  PUT  /taps     16 finite coefficients h, which start as 1/16 each; answers 204
  GET  /healthz  200, or 503 once the device is lost
  GET  /metrics  the runtime's and each tenant's statistics, for Prometheus

The header X-Tenant names a request's tenant, in up to 64 bytes of UTF-8.
)";

constexpr const char* details =
    R"(SIGTERM or SIGINT answers the requests that have begun, and exits. TASUKI_BACKEND=cuda or cpu chooses
the backend. Exit status: 0 after a signal, 1 on a failure, 2 for a wrong command line.)";

}  // namespace

arguments parse_arguments(int argc, char** argv) {
  arguments parsed;
  CLI::App app(summary, "http_server");
  app.footer(details);
  app.option_defaults()->always_capture_default()->take_last();
  app.add_option("--address", parsed.address, "Where to listen; there is no authentication");
  app.add_option("--port", parsed.port, "0 takes any free one, and it is printed")
      ->transform(command_line::whole_number(0, 65'535));
  app.add_option("--threads", parsed.threads, "I/O threads")->transform(command_line::whole_number(1, 256));
  app.add_option("--max-pending", parsed.max_pending, "Unfinished jobs, beyond which requests get 503")
      ->transform(command_line::whole_number(1, 1'000'000));
  app.add_option("--tenant-pending", parsed.tenant_pending,
                 "Unfinished jobs of one tenant, beyond which it gets 429")
      ->transform(command_line::whole_number(1, 1'000'000));
  app.add_option("--max-tenants", parsed.max_tenants,
                 "Tenants with unfinished jobs, beyond which new ones get 503")
      ->transform(command_line::whole_number(1, 1024));
  app.add_option("--memory", parsed.memory_mib,
                 "MiB of pinned memory for samples, beyond which requests get 503")
      ->transform(command_line::whole_number(1, 65'536));
  app.add_option("--timeout", parsed.timeout_ms, "Milliseconds for a request's job to begin, or it gets 504")
      ->transform(command_line::whole_number(1, 3'600'000));
  app.add_option("--max-batch", parsed.max_batch, "Requests in one kernel")
      ->transform(command_line::whole_number(1, 65'536));
  app.add_option("--max-delay", parsed.max_delay_us,
                 "Microseconds that a request may wait for its batch to fill")
      ->transform(command_line::whole_number(0, 3'600'000'000U));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& ended) {
    std::exit(app.exit(ended) == 0 ? 0 : 2);  // NOLINT(concurrency-mt-unsafe): no other thread runs yet
  }
  return parsed;
}

}  // namespace http_server
