#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <exception>
#include <random>
#include <stdexcept>
#include <thread>
#include <vector>

#include "../protocol.hpp"
#include "client.hpp"

namespace http_server {
namespace {

constexpr const char* summary =
    R"(Drives the http_server on that port of 127.0.0.1 while it keeps replacing the taps, which nobody else may
do meanwhile. Each reply must match, bit for bit, one whole set of taps that was current during its request.
Requests that get 503 or 504 are counted and sent again.

Exit status: 0 if every reply matched, 1 if not or on another failure, 2 for a wrong command line.
)";

// Taps and samples are small whole numbers, so the sums are exact however the device orders or fuses them.
std::array<float, tap_count> taps_of(std::uint64_t generation) {
  std::array<float, tap_count> taps{};
  for (std::size_t k = 0; k != tap_count; ++k)
    taps[k] = static_cast<float>((generation + 37 * k * k) % 4093 + 1);
  return taps;
}

std::string filtered(const std::vector<float>& samples, std::uint64_t generation) {
  const auto taps = taps_of(generation);
  std::vector<float> out(samples.size());
  for (std::size_t k = 0; k != tap_count; ++k) {
    for (std::size_t n = k; n < samples.size(); ++n) out[n] += taps[k] * samples[n - k];
  }
  return to_body(out);
}

class trial {
 public:
  /// Throws the first failure of any connection.
  void run(std::uint16_t port, std::size_t connections, std::uint64_t requests) {
    client swapper(port);
    swap_taps(swapper);
    {
      const std::jthread swapping([&](const std::stop_token& stop) {
        guarded([&] {
          while (!stop.stop_requested() && !failed_) swap_taps(swapper);
        });
      });
      std::vector<std::jthread> threads;
      threads.reserve(connections);
      for (std::size_t id = 0; id != connections; ++id) {
        threads.emplace_back([=, this] { guarded([&] { drive(port, id, requests); }); });
      }
    }
    std::printf("%lu replies matched, across %lu sets of taps; %lu requests got 503 or 504\n", matched_.load(),
                confirmed_.load(), refused_.load());
    if (failed_) throw std::runtime_error(failure_);
  }

 private:
  void guarded(const auto& work) {
    try {
      work();
    } catch (const std::exception& thrown) {
      if (!failed_.exchange(true)) failure_ = thrown.what();
    }
  }

  reply insist(client& server, const char* method, const char* path, const std::string& body, int expected) {
    const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    while (true) {
      reply got = server.ask(method, path, body);
      if (got.status == expected) return got;
      if ((got.status != 503 && got.status != 504) || std::chrono::steady_clock::now() > give_up) {
        throw std::runtime_error(std::string(path) + " gave " + std::to_string(got.status) + ": " + got.body);
      }
      ++refused_;
    }
  }

  void swap_taps(client& server) {
    insist(server, "PUT", "/taps", to_body(taps_of(confirmed_ + 1)), 204);
    ++confirmed_;
  }

  void drive(std::uint16_t port, std::size_t id, std::uint64_t requests) {
    client server(port);
    std::mt19937 random(static_cast<unsigned>(id));
    for (std::uint64_t i = 0; i != requests && !failed_; ++i) {
      // Mostly short, and now and then up to the limit.
      std::vector<float> samples(1 + random() % (i % 64 == 63 ? max_body_bytes / sizeof(float) : 1024));
      std::ranges::generate(samples, [&] { return static_cast<float>(1 + random() % 100); });
      const std::uint64_t oldest = confirmed_;
      const reply got = insist(server, "POST", "/filter", to_body(samples), 200);
      const std::uint64_t newest = confirmed_ + 1;  // one swap may be on its way

      // The first output is the first tap times the first sample, which rules out other sets cheaply.
      bool matches = false;
      for (std::uint64_t generation = oldest; generation <= newest && !matches; ++generation) {
        matches = got.body.starts_with(filtered({samples[0]}, generation)) &&
                  got.body == filtered(samples, generation);
      }
      if (!matches) {
        throw std::runtime_error("wrong reply to " + std::to_string(samples.size()) +
                                 " samples: it matches none of the sets of taps from " +
                                 std::to_string(oldest) + " to " + std::to_string(newest));
      }
      ++matched_;
    }
  }

  std::atomic<std::uint64_t> confirmed_{0};  // the newest set that the server is known to have
  std::atomic<std::uint64_t> matched_{0};
  std::atomic<std::uint64_t> refused_{0};
  std::atomic<bool> failed_{false};
  std::string failure_;
};

}  // namespace
}  // namespace http_server

int main(int argc, char** argv) {
  try {
    std::uint16_t port = 0;
    std::size_t connections = 64;
    std::uint64_t requests = 1000;
    CLI::App app(http_server::summary, "http_server_check");
    app.option_defaults()->take_last();
    app.add_option("--port", port)->required()->check(CLI::Range(1, 65'535));
    app.add_option("--connections", connections, "For POST /filter, with a thread each")
        ->capture_default_str()
        ->check(CLI::Range(1, 4096));
    app.add_option("--requests", requests, "Replies to check on each of them")
        ->capture_default_str()
        ->check(CLI::Range(1, 1'000'000'000));
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& ended) {
      return app.exit(ended) == 0 ? 0 : 2;
    }
    http_server::trial().run(port, connections, requests);
    return 0;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "http_server_check: %s\n", failure.what());
    return 1;
  }
}
