#include "base/text.hpp"

#include <boost/locale/utf.hpp>
#include <iomanip>

namespace tasuki::detail {
namespace {

namespace utf = boost::locale::utf;

std::string hex(utf::code_point value, int digits) {
  return concat(std::hex, std::setfill('0'), std::setw(digits), value);
}

bool is_invisible(utf::code_point c) {
  const bool control = c < 0x20 || (c >= 0x7f && c <= 0x9f);
  const bool breaks_or_reorders = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
  return control || breaks_or_reorders;
}

std::string escaped(std::string_view text, bool as_message) {
  std::string out;
  for (const auto* at = text.begin(); at != text.end();) {
    const auto* const start = at;
    const utf::code_point c = utf::utf_traits<char>::decode(at, text.end());
    if (c == utf::illegal || c == utf::incomplete) {
      out += "\\\\x" + hex(static_cast<unsigned char>(*start), 2);
      at = start + 1;
    } else if (as_message && c == '\n') {
      out += "\n    ";
    } else if (is_invisible(c)) {
      out += "\\u" + hex(c, 4);
    } else {
      if (!as_message && (c == '"' || c == '\\')) out += '\\';
      out.append(start, at);
    }
  }
  return out;
}

}  // namespace

std::string escape(std::string_view text) { return escaped(text, false); }

std::string escape_message(std::string_view text) { return escaped(text, true); }

std::string quote(std::string_view text) { return '"' + escape(text) + '"'; }

std::string to_text(const std::source_location& where) {
  return escape(where.file_name()) + ':' + std::to_string(where.line());
}

std::string at(const std::source_location& where) { return where.line() == 0 ? "" : " at " + to_text(where); }

std::string call_at(const char* name, const std::source_location& where) { return name + at(where); }

std::string to_text(std::chrono::nanoseconds time) {
  return concat(std::fixed, std::setprecision(1), std::chrono::duration<double, std::milli>(time).count(),
                " ms");
}

std::string to_text(byte_range range) { return concat('[', range.begin, ", ", range.end, ')'); }

}  // namespace tasuki::detail
