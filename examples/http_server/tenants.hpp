#pragma once

#include <cstddef>
#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <tasuki/tasuki.hpp>
#include <unordered_map>
#include <utility>
#include <vector>

namespace http_server {

inline constexpr std::size_t max_tenant_bytes = 64;

/// Whether it is UTF-8 with no control characters, and within the limit.
[[nodiscard]] bool is_tenant_name(std::string_view name);

using tenant_figures = std::vector<std::pair<std::string, tasuki::group_statistics>>;

/// A group for each tenant that has been seen lately. Thread-safe.
class tenants {
 public:
  tenants(tasuki::runtime& rt, std::size_t max_tenants, std::size_t max_pending_each)
      : rt_(rt), max_tenants_(max_tenants), max_pending_each_(max_pending_each) {}

  /// At the limit, a new tenant replaces the idle one that was seen longest ago. Empty if none is idle.
  [[nodiscard]] tasuki::group find(const std::string& name);

  [[nodiscard]] tenant_figures figures();

 private:
  using tenant_list = std::list<std::pair<std::string, tasuki::group>>;

  tasuki::runtime& rt_;
  std::size_t max_tenants_;
  std::size_t max_pending_each_;
  std::mutex guard_;
  tenant_list by_use_;  // the longest ago first
  std::unordered_map<std::string, tenant_list::iterator> by_name_;
};

}  // namespace http_server
