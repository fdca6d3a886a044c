#include "metrics.hpp"

#include <chrono>
#include <sstream>

namespace http_server {

std::string prometheus_text(const tasuki::statistics& now) {
  std::ostringstream text;
  const auto add = [&](const char* type, const char* name, auto value, const char* help) {
    text << "# HELP tasuki_" << name << ' ' << help << "\n# TYPE tasuki_" << name << ' ' << type << "\ntasuki_"
         << name << ' ' << value << '\n';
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
  add("gauge", "oldest_job_seconds", std::chrono::duration<double>(now.oldest_job).count(),
      "The age of the oldest unfinished job.");
  add("gauge", "buffers", now.buffers, "Live buffers.");
  add("gauge", "pinned_used_bytes", now.pinned.used, "Pinned memory in use.");
  add("gauge", "pinned_pooled_bytes", now.pinned.pooled, "Pinned memory taken from the driver.");
  return text.str();
}

}  // namespace http_server
