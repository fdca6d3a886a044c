#pragma once

#include <string>
#include <tasuki/statistics.hpp>

namespace http_server {

/// The figures that a dashboard needs, in Prometheus's text format.
std::string prometheus_text(const tasuki::statistics& now);

}  // namespace http_server
