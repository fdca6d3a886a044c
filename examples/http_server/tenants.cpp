#include "tenants.hpp"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>

namespace http_server {

bool is_tenant_name(std::string_view name) {
  const auto is_control = [](unsigned char each) { return each < ' ' || each == '\x7f'; };
  // The conversion leaves out whatever is not UTF-8.
  return name.size() <= max_tenant_bytes && std::ranges::none_of(name, is_control) &&
         boost::locale::conv::utf_to_utf<char>(std::string(name)) == name;
}

tasuki::group tenants::find(const std::string& name) {
  const std::lock_guard lock(guard_);
  if (const auto known = by_name_.find(name); known != by_name_.end()) {
    by_use_.splice(by_use_.end(), by_use_, known->second);
    return known->second->second;
  }
  if (by_use_.size() == max_tenants_) {
    const auto idle =
        std::ranges::find_if(by_use_, [](const auto& each) { return each.second.stats().pending == 0; });
    if (idle == by_use_.end()) return {};
    by_name_.erase(idle->first);
    by_use_.erase(idle);
  }
  const tasuki::group made = rt_.make_group({.name = name, .max_pending = max_pending_each_});
  by_name_.emplace(name, by_use_.emplace(by_use_.end(), name, made));
  return made;
}

tenant_figures tenants::figures() {
  std::unique_lock lock(guard_);
  const tenant_list known = by_use_;
  lock.unlock();
  tenant_figures all;
  for (const auto& [name, group] : known) all.emplace_back(name, group.stats());
  return all;
}

}  // namespace http_server
