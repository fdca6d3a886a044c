#include <cstdint>
#include <tasuki/preload.hpp>
#include <tasuki/runtime.hpp>

#include "base/scope_exit.hpp"
#include "inspect/report.hpp"
#include "runtime/engine.hpp"
#include "runtime/entry.hpp"
#include "runtime/shutdown.hpp"
#include "sched/calls.hpp"
#include "sched/describe.hpp"

namespace tasuki {
namespace {

using detail::concat;
using detail::failure;
using detail::perform;

void check_limits(const detail::engine& runtime, std::size_t bytes, const std::string& name) {
  // A mirrored buffer may be used on one side only, so it is refused here only if it fits on neither.
  const std::size_t device = runtime.memory.limit(detail::side::device);
  const std::size_t pinned = runtime.memory.limit(detail::side::host);
  if (bytes <= std::max(device, pinned)) return;
  throw failure(errc::out_of_memory,
                concat("buffer", name.empty() ? "" : ' ' + detail::quote(name), " needs ", bytes,
                       " bytes, but the limits are ", device, " device and ", pinned, " pinned bytes"));
}

}  // namespace

const buffer_options& detail::default_buffer_options() { return immortal<buffer_options>(); }

runtime::runtime() : runtime(options{}) {}

runtime::runtime(const options& settings)
    : state_(perform("starting a runtime", {}, [&] { return detail::engine::start(settings); })) {}

runtime::~runtime() { detail::close_for_good(std::move(state_)); }

backend_kind runtime::backend() const noexcept { return state_->info.kind; }

int detail::multiprocessors_kept_from(stream where) noexcept {
  const stream_slot* const on = this_thread().body_slot;
  return on != nullptr && on->stream() == internals::of(where) ? on->multiprocessors_kept_from() : 0;
}

std::string runtime::device_name() const { return state_->info.name; }

detail::buffer_ref runtime::allocate(std::size_t count, std::size_t element_size,
                                     const buffer_options& settings, location where,
                                     detail::refusal* refused) try {
  detail::buffer_ref made = perform("make_buffer", where, [&] {
    state_->check_open();
    const std::size_t bytes = state_->checked_size(count, element_size, settings.name, settings.placement);
    check_limits(*state_, bytes, settings.name);
    return detail::buffer_ref(
        state_->make_buffer(
            {.name = settings.name, .where = where, .kind = settings.placement, .bytes = bytes}),
        0, bytes);
  });
  if (made.target()->data.eager_region() != nullptr) {
    detail::call_options limits;
    if (settings.timeout) limits.timeout = detail::saturate(*settings.timeout);
    const detail::flat_access whole{&made, detail::access_mode::overwrite};
    detail::allocate_eagerly(*state_, {*state_, {&whole, 1}, limits, where, refused});
  }
  state_->observers.tell(&detail::observer::buffer_made, *made.target());
  return made;
} catch (const error& why) {
  const auto code = static_cast<errc>(why.code().value());
  if (refused == nullptr || detail::is_misuse(code) || code == errc::forked) throw;
  *refused = {code, std::current_exception()};
  return {};
}

token runtime::make_token(const std::string& name, location where) {
  return perform("make_token", where, [&] {
    state_->check_open();
    return detail::internals::make<token>(
        detail::buffer_ref(state_->make_buffer({.name = name, .where = where, .is_token = true}), 0, 0));
  });
}

std::size_t runtime::trim() {
  return perform("trim", {}, [&]() -> std::size_t {
    if (detail::process::exiting()) return 0;
    state_->reclaim();
    return state_->memory.trim();
  });
}

void runtime::shutdown(location where) { shutdown_before(detail::never, where); }

bool runtime::shutdown_before(std::chrono::steady_clock::time_point deadline, location where) {
  detail::refuse_if_forked();
  try {
    return detail::shut_down(*state_, deadline, where);
  } catch (const failure& why) {
    throw why.in(detail::call_at("shutdown", where)).to_error();
  }
}

statistics runtime::stats() const {
  return perform("stats", {}, [&] { return detail::gather_statistics(*state_); });
}

std::string runtime::dump() const {
  return perform("dump", {}, [&] { return detail::dump(*state_); });
}

health_report runtime::health() const {
  return perform("health", {}, [&] {
    state_->completer.probe_device();
    return state_->health.report();
  });
}

void runtime::add_fault_handler(detail::unique_function<const health_report&> handler) {
  perform("on_device_lost", {}, [&] { state_->add_loss_handler(std::move(handler)); });
}

void runtime::set_unseen_handler(detail::unique_function<const error&> handler) {
  perform("on_unseen_failure", {}, [&] { state_->unseen.set_handler(std::move(handler)); });
}

std::chrono::steady_clock::time_point detail::deadline_after(std::chrono::nanoseconds limit) noexcept {
  return limit == std::chrono::nanoseconds::max() ? never : clock::now() + limit;
}

void detail::preload(runtime& rt, const void* kernel, kernel_finder find, bool whole_module) {
  ask_backend("preload", *internals::of(rt), {}, [&](backend& device) {
    try {
      device.preload(kernel, find, whole_module);
    } catch (const failure& why) {
      throw failure(why.code == errc::job_failed ? errc::unsupported : why.code, why.text);
    }
  });
}

}  // namespace tasuki
