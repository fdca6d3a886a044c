#include "backend/checking/findings.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <utility>

#include "sync/locks.hpp"
#include "sync/process.hpp"

namespace tasuki::detail {
namespace {

struct handler_slot {
  mutex guard;  // held during the call, so that a handler that has been replaced is not running
  std::function<void(const check::finding&)> handler;
};

iovec piece(std::string_view text) { return {const_cast<char*>(text.data()), text.size()}; }

}  // namespace

void prepare_findings() { immortal<handler_slot>(); }

void set_finding_handler(std::function<void(const check::finding&)> handler) {
  auto& slot = immortal<handler_slot>();
  const lock_guard lock(slot.guard);
  slot.handler.swap(handler);
}

void report_finding(finding_kind what, std::string_view text) noexcept {
  auto& slot = immortal<handler_slot>();
  const lock_guard lock(slot.guard);
  if (slot.handler) return slot.handler({what, text});
  const std::array pieces{piece("tasuki: check failed: "), piece(text), piece("\n")};
  [[maybe_unused]] const auto written = writev(STDERR_FILENO, pieces.data(), pieces.size());
  std::abort();
}

}  // namespace tasuki::detail
