#pragma once

// What the server and its clients agree on.

#include <bit>
#include <cstddef>
#include <span>
#include <string>

namespace http_server {

inline constexpr std::size_t tap_count = 16;
inline constexpr std::size_t max_body_bytes = 65'536;

static_assert(std::endian::native == std::endian::little,
              "bodies are little-endian float32, copied as they are");

inline std::string to_body(std::span<const float> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

}  // namespace http_server
