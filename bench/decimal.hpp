#pragma once

#include <iomanip>
#include <sstream>
#include <string>

namespace bench {

/// `value` with exactly `places` digits after the point.
inline std::string decimal(double value, int places) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(places) << value;
  return text.str();
}

}  // namespace bench
