#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace http_server {

struct arguments {
  std::string address = "127.0.0.1";
  std::uint16_t port = 8080;
  std::size_t threads = 2;
  std::size_t max_pending = 1024;
  std::size_t tenant_pending = 64;
  std::size_t max_tenants = 64;
  std::size_t memory_mib = 64;
  std::uint32_t timeout_ms = 1000;
  std::size_t max_batch = 256;
  std::uint32_t max_delay_us = 0;
};

/// Ends the program after `--help` or a wrong command line.
[[nodiscard]] arguments parse_arguments(int argc, char** argv);

}  // namespace http_server
