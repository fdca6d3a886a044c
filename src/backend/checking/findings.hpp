#pragma once

#include <functional>
#include <string_view>
#include <tasuki/check.hpp>

namespace tasuki::detail {

using finding_kind = check::finding::kind;

void set_finding_handler(std::function<void(const check::finding&)> handler);

void prepare_findings();

/// Calls the handler, or prints and aborts. After `prepare_findings` it allocates nothing, so a signal handler
/// may call it.
void report_finding(finding_kind what, std::string_view text) noexcept;

}  // namespace tasuki::detail
