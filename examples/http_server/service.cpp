#include "service.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <string>
#include <string_view>

#include "metrics.hpp"
#include "protocol.hpp"

namespace http_server {
namespace {

using tasuki::errc;

/// Gives only the code's words: the text of a `tasuki::error` has source lines, which are not for clients.
response failed(std::error_code why) {
  unsigned status = 500;
  if (why == errc::timed_out) status = 504;
  for (const errc passing : {errc::overloaded, errc::out_of_memory, errc::cancelled, errc::device_lost}) {
    if (why == passing) status = 503;
  }
  return {status, why.message() + '\n'};
}

/// A tenant is refused a place in the queue only while it has jobs there.
response not_queued(const request& asked, std::error_code why) {
  if (why == errc::overloaded && !asked.tenant.empty())
    return {429, "the tenant has too many unfinished requests, for its own limit or the queue's\n"};
  return failed(why);
}

/// Mapped, so that no lease on it waits for a copy. Throws `overloaded` rather than wait for memory.
tasuki::buffer<float> make_samples(tasuki::runtime& rt, std::size_t count) {
  return *rt.try_make_buffer<float>(count, {.placement = tasuki::placement::mapped});
}

/// The job that wrote `out` has ended, and nothing else uses it.
response samples_in(const tasuki::buffer<float>& out, tasuki::runtime& rt) {
  const auto lease = rt.with(reads(out)).try_lease();
  if (!lease) return failed(lease.error());
  return {200, to_body(lease->span()), "application/octet-stream"};
}

}  // namespace

service::service(tasuki::runtime& rt, const service_options& options)
    : rt_(rt),
      timeout_(options.timeout),
      tenants_(rt, options.max_tenants, options.tenant_pending),
      taps_(rt.make_buffer<float>(tap_count, {.name = "taps"})),
      filter_(make_filter(rt, options.max_batch, options.max_delay)) {
  std::ranges::fill(taps_.host_overwrite(), 1.0f / tap_count);
}

void service::handle(const request& asked, const responder& respond) const {
  struct route {
    std::string_view method;
    std::string_view path;
    void (service::*serve)(const request&, const responder&) const;
  };
  static constexpr std::array<route, 4> routes{{{"POST", "/filter", &service::filter},
                                                {"PUT", "/taps", &service::replace_taps},
                                                {"GET", "/healthz", &service::health},
                                                {"GET", "/metrics", &service::metrics}}};
  const auto* const found = std::ranges::find(routes, asked.path, &route::path);
  if (found == routes.end()) return respond({404, "the paths are /filter, /taps, /healthz and /metrics\n"});
  if (found->method != asked.method) {
    const std::string allowed(found->method);
    return respond({.status = 405, .body = "use " + allowed + '\n', .allow = allowed});
  }
  if (!is_tenant_name(asked.tenant)) {
    return respond(
        {400, "X-Tenant must be UTF-8 text of at most " + std::to_string(max_tenant_bytes) + " bytes\n"});
  }
  try {
    (this->*found->serve)(asked, respond);
  } catch (const tasuki::error& refused) {
    respond(failed(refused.code()));
  }
}

/// Throws `overloaded` for a new tenant while all the others are busy.
template <class Request>
Request service::on_behalf_of(const request& asked, Request call) const {
  call.timeout(timeout_).stop_token(asked.client_left);
  if (asked.tenant.empty()) return call;
  tasuki::group tenant = tenants_.find(asked.tenant);
  if (!tenant) throw tasuki::error(errc::overloaded, "there are too many tenants");
  return std::move(call).group(std::move(tenant));
}

void service::filter(const request& asked, const responder& respond) const {
  const std::string& body = asked.body;
  if (body.empty() || body.size() % sizeof(float) != 0) {
    return respond(
        {400, "expected one or more float32 samples, not " + std::to_string(body.size()) + " bytes\n"});
  }
  const auto in = make_samples(rt_, body.size() / sizeof(float));
  const auto out = make_samples(rt_, in.size());
  std::memcpy(in.host_overwrite().begin(), body.data(), body.size());  // it is new, so this cannot wait

  const auto job =
      on_behalf_of(asked, rt_.with(reads(in), reads(taps_), overwrites(out))).try_submit(filter_());
  if (!job) return respond(not_queued(asked, job.error()));
  job->then([&rt = rt_, out, respond](std::error_code status) {
    respond(status ? failed(status) : samples_in(out, rt));
  });
}

void service::replace_taps(const request& asked, const responder& respond) const {
  std::array<float, tap_count> taps{};
  if (asked.body.size() != sizeof(taps)) {
    return respond({400, "expected " + std::to_string(tap_count) + " float32 taps, not " +
                             std::to_string(asked.body.size()) + " bytes\n"});
  }
  std::memcpy(taps.data(), asked.body.data(), sizeof(taps));
  if (!std::ranges::all_of(taps, [](float tap) { return std::isfinite(tap); })) {
    return respond({400, "every tap must be finite\n"});
  }

  // Earlier requests finish with the old taps, and later ones queue behind this job. It `writes` and is
  // droppable, because an overwrite that expired would mark the taps as failed for everybody.
  const auto job =
      on_behalf_of(asked, rt_.with(writes(taps_)).droppable()).try_on_host([taps](std::span<float> to) {
        std::ranges::copy(taps, to.begin());
      });
  if (!job) return respond(not_queued(asked, job.error()));
  job->then([respond](std::error_code status) { respond(status ? failed(status) : response{204}); });
}

void service::health(const request& /*asked*/, const responder& respond) const {
  const tasuki::health_report report = rt_.health();
  respond(report ? response{200, "ok\n"} : response{503, "device lost: " + report.reason + '\n'});
}

void service::metrics(const request& /*asked*/, const responder& respond) const {
  respond(
      {200, prometheus_text(rt_.stats()) + prometheus_text(tenants_.figures()), "text/plain; version=0.0.4"});
}

}  // namespace http_server
