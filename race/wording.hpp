#pragma once

// The report's sentences. A finding and a summary are as in the JSON report.

#include <string>

#include "channel.hpp"
#include "symbols.hpp"

namespace tasuki::race {

/// Adds what is wrong, what is missing, and the example that mends it.
void explain(json& finding);

json not_checked(const channel::counters& counted);

std::string finding_text(const json& finding, std::size_t number);
std::string summary_text(const json& summary);

}  // namespace tasuki::race
