#pragma once

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>

namespace http_server {

class usage_error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A command line of `--name value` or `--name=value`, and `--help`. Throws `usage_error`. Not thread-safe.
class flags {
 public:
  flags(int argc, char** argv);

  [[nodiscard]] bool help() const noexcept { return help_; }

  std::string text(const std::string& name, const std::string& otherwise);
  std::uint64_t number(const std::string& name, std::uint64_t otherwise, std::uint64_t least,
                       std::uint64_t most);

  /// Throws for a flag that `text` and `number` were not asked for.
  void refuse_others() const;

 private:
  std::map<std::string, std::string> unread_;
  bool help_ = false;
};

}  // namespace http_server
