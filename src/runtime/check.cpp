#include <tasuki/check.hpp>

#include "backend/checking/checking_backend.hpp"
#include "backend/checking/findings.hpp"
#include "inspect/checks.hpp"
#include "runtime/entry.hpp"

namespace tasuki {
namespace {

using detail::failure;

detail::fault_plan& faults_of(const runtime& rt, std::uint64_t nth = 1) {
  detail::checking_backend* const checker = detail::internals::of(rt)->checker;
  if (checker == nullptr)
    throw failure(errc::unsupported, "the runtime was made without options::check or TASUKI_CHECK=1");
  if (nth == 0) throw failure(errc::invalid_argument, "calls count from 1, which is the next");
  return checker->faults;
}

}  // namespace

void detail::note_touch(const void* data, std::size_t bytes, bool writes, std::source_location where) {
  note_touch_in_body(data, bytes, writes, where);
}

void check::on_finding(std::function<void(const finding&)> handler) {
  detail::refuse_if_forked();
  detail::set_finding_handler(std::move(handler));
}

std::uint64_t check::backend_calls(const runtime& rt) {
  return detail::perform("check::backend_calls", {}, [&] { return faults_of(rt).calls(); });
}

void check::fail_call(runtime& rt, std::uint64_t nth) {
  detail::perform("check::fail_call", {}, [&] { faults_of(rt, nth).fail_once(nth); });
}

void check::lose_device(runtime& rt, std::uint64_t nth) {
  detail::perform("check::lose_device", {}, [&] { faults_of(rt, nth).lose_device(nth); });
}

}  // namespace tasuki
