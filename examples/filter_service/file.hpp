#pragma once

// What reading and writing sample files have in common.

#include <bit>
#include <cerrno>
#include <cstdio>
#include <limits>
#include <memory>
#include <string>
#include <system_error>

namespace filter_service {

static_assert(std::endian::native == std::endian::little && std::numeric_limits<float>::is_iec559,
              "samples are read and written as they lie in memory");

struct file_closer {
  void operator()(std::FILE* stream) const noexcept { std::fclose(stream); }
};
using file = std::unique_ptr<std::FILE, file_closer>;

/// Throws `errno` as "cannot `action` '`path`': reason".
[[noreturn]] inline void throw_file_error(const char* action, const std::string& path) {
  const int reason = errno;
  throw std::system_error(reason, std::generic_category(), std::string("cannot ") + action + " '" + path + "'");
}

}  // namespace filter_service
