#pragma once

#include <chrono>
#include <cstddef>
#include <tasuki/tasuki.hpp>

#include "filter.hpp"
#include "server.hpp"
#include "tenants.hpp"

namespace http_server {

struct service_options {
  std::chrono::milliseconds timeout{1000};  ///< For a request's job to begin.
  std::size_t max_batch = 256;
  std::chrono::microseconds max_delay{0};
  std::size_t max_tenants = 64;
  std::size_t tenant_pending = 64;
};

/// The routes, and all of the server's dealings with the runtime, which must outlive it.
class service {
 public:
  service(tasuki::runtime& rt, const service_options& options);

  /// A `handler`: thread-safe, and never waits. The library's refusals become responses.
  void handle(const request& asked, const responder& respond) const;

 private:
  template <class Request>
  Request on_behalf_of(const request& asked, Request call) const;

  void filter(const request& asked, const responder& respond) const;
  void replace_taps(const request& asked, const responder& respond) const;
  void health(const request& asked, const responder& respond) const;
  void metrics(const request& asked, const responder& respond) const;

  tasuki::runtime& rt_;
  std::chrono::milliseconds timeout_;
  mutable tenants tenants_;
  tasuki::buffer<float> taps_;
  tasuki::batch_kind<filter_job> filter_;
};

}  // namespace http_server
