#include "metrics.hpp"

#include <chrono>
#include <functional>
#include <iomanip>
#include <sstream>

namespace http_server {
namespace {

void introduce(std::ostream& text, const char* type, const char* name, const char* help) {
  text << "# HELP tasuki_" << name << ' ' << help << "\n# TYPE tasuki_" << name << ' ' << type << '\n';
}

double seconds(std::chrono::nanoseconds time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

std::string prometheus_text(const tasuki::statistics& now) {
  std::ostringstream text;
  const auto add = [&](const char* type, const char* name, auto value, const char* help) {
    introduce(text, type, name, help);
    text << "tasuki_" << name << ' ' << value << '\n';
  };
  add("counter", "jobs_succeeded_total", now.jobs_succeeded, "Jobs that ended well.");
  add("counter", "jobs_cancelled_total", now.jobs_cancelled, "Jobs whose client left before they began.");
  add("counter", "jobs_timed_out_total", now.jobs_timed_out, "Jobs that missed their deadline.");
  add("counter", "jobs_failed_total", now.jobs_failed, "Jobs that failed for another reason.");
  add("counter", "batches_total", now.batches, "Batches that were launched.");
  add("counter", "batched_jobs_total", now.batched_jobs, "Jobs in those batches.");
  add("counter", "host_waits_total", now.host_waits, "Times that a thread waited inside the library.");
  add("gauge", "jobs_queued", now.jobs_queued, "Jobs that have not begun.");
  add("gauge", "jobs_in_flight", now.jobs_in_flight, "Jobs on the device.");
  add("gauge", "oldest_job_seconds", seconds(now.oldest_job), "The age of the oldest unfinished job.");
  add("gauge", "buffers", now.buffers, "Live buffers.");
  add("gauge", "pinned_used_bytes", now.pinned.used, "Pinned memory in use.");
  add("gauge", "pinned_pooled_bytes", now.pinned.pooled, "Pinned memory taken from the driver.");
  return text.str();
}

std::string prometheus_text(const tenant_figures& now) {
  if (now.empty()) return {};
  using figures = tasuki::group_statistics;
  std::ostringstream text;
  const auto add = [&](const char* type, const char* name, auto value_in, const char* help) {
    introduce(text, type, name, help);
    // A name has no control characters, so only quotes and backslashes need escaping.
    for (const auto& [tenant, own] : now)
      text << "tasuki_" << name << "{tenant=" << std::quoted(tenant) << "} " << std::invoke(value_in, own)
           << '\n';
  };
  add("counter", "tenant_jobs_succeeded_total", &figures::jobs_succeeded, "Jobs that ended well.");
  add("counter", "tenant_jobs_cancelled_total", &figures::jobs_cancelled,
      "Jobs whose client left before they began.");
  add("counter", "tenant_jobs_timed_out_total", &figures::jobs_timed_out, "Jobs that missed their deadline.");
  add("counter", "tenant_jobs_failed_total", &figures::jobs_failed, "Jobs that failed for another reason.");
  add("counter", "tenant_refused_total", &figures::calls_overloaded, "Requests that got 429.");
  add("gauge", "tenant_jobs_pending", &figures::pending, "Jobs that have not ended.");
  add(
      "gauge", "tenant_wait_median_seconds", [](const figures& own) { return seconds(own.wait_median); },
      "The median wait of the last 1024 jobs, until they began.");
  add(
      "gauge", "tenant_wait_p99_seconds", [](const figures& own) { return seconds(own.wait_p99); },
      "The 99th percentile of those waits.");
  return text.str();
}

}  // namespace http_server
