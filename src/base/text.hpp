#pragma once

#include <chrono>
#include <cstddef>
#include <source_location>
#include <sstream>
#include <string>
#include <string_view>

#include "base/byte_range.hpp"

namespace tasuki::detail {

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return std::move(out).str();
}

/// Makes a user's text safe in a terminal, a log line and a JSON string alike. Control characters and marks
/// that reorder text become `\uXXXX`, and a byte that is not UTF-8 becomes `\\xNN`.
std::string escape(std::string_view text);

/// The same for a message within a message: quotes and backslashes stay, and new lines are indented.
std::string escape_message(std::string_view text);

/// `escape`, between double quotes.
std::string quote(std::string_view text);

/// "file:line".
std::string to_text(const std::source_location& where);

/// " at file:line", or nothing for a call that has no location, such as one from another language.
std::string at(const std::source_location& where);

/// "name at file:line", or the name alone for a call that has no location.
std::string call_at(const char* name, const std::source_location& where);

/// Such as "12.5 ms".
std::string to_text(std::chrono::nanoseconds time);

/// Such as `[0, 16)`.
std::string to_text(byte_range range);

}  // namespace tasuki::detail
