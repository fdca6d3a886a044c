#pragma once

#include <string>
#include <tasuki/statistics.hpp>

#include "tenants.hpp"

namespace http_server {

/// The figures that a dashboard needs, in Prometheus's text format.
std::string prometheus_text(const tasuki::statistics& now);
std::string prometheus_text(const tenant_figures& now);

}  // namespace http_server
