#include "looks_like_text.hpp"

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <cctype>
#include <cstddef>
#include <set>
#include <string>

namespace filter_service {
namespace {

bool has_control_character(std::string_view bytes) {
  return std::ranges::any_of(
      bytes, [](unsigned char each) { return std::iscntrl(each) != 0 && std::isspace(each) == 0; });
}

bool is_mostly_ascii(std::string_view bytes) {
  return 16 * std::ranges::count_if(bytes, [](unsigned char each) { return each >= 0x80; }) <=
         std::ssize(bytes);
}

/// The last character may be cut short.
bool is_utf8(std::string_view bytes) {
  namespace utf = boost::locale::utf;
  for (const auto* at = bytes.begin(); at != bytes.end();) {
    if (utf::utf_traits<char>::decode(at, bytes.end()) == utf::illegal) return false;
  }
  return true;
}

/// `suspected` says that there is other evidence, so that readable bytes are enough.
bool reads_as_text(std::string_view bytes, bool suspected) {
  if (bytes.empty() || has_control_character(bytes)) return false;
  if (suspected && is_mostly_ascii(bytes)) return true;

  // A space, comma, point or line end in a sample's last byte makes it smaller than 5e-10. Text has such
  // samples, and a signal that stays near one printable value has none.
  bool has_tiny_sample = false;
  std::set<std::string_view> samples;
  for (std::size_t at = 0; at + sizeof(float) <= bytes.size(); at += sizeof(float)) {
    const std::string_view sample = bytes.substr(at, sizeof(float));
    has_tiny_sample |= static_cast<unsigned char>(sample.back()) < '0';
    samples.insert(sample);
  }
  if (!has_tiny_sample) return false;

  // The wider the alphabet, the more different samples must keep to it before chance is ruled out.
  if (bytes.find_first_not_of("0123456789+-.eE,; \t\r\n") == std::string_view::npos) return true;
  return samples.size() >= (is_mostly_ascii(bytes) || is_utf8(bytes) ? 3 : 64);
}

bool remove_mark(std::string_view& bytes, std::string_view mark) {
  if (!bytes.starts_with(mark)) return false;
  bytes.remove_prefix(mark.size());
  return true;
}

/// `low` is the place of the low byte in each pair.
bool reads_as_utf16(std::string_view bytes, std::string_view mark, std::size_t low) {
  const bool marked = remove_mark(bytes, mark);
  std::string narrow;
  for (; bytes.size() >= 2; bytes.remove_prefix(2)) narrow += bytes[1 - low] == 0 ? bytes[low] : '\x80';
  return reads_as_text(narrow, marked);
}

}  // namespace

bool looks_like_text(std::string_view head) {
  const bool cannot_be_samples = head.size() % sizeof(float) != 0;
  const bool marked = remove_mark(head, "\xEF\xBB\xBF");
  return reads_as_text(head, marked || cannot_be_samples);
}

bool looks_like_utf16(std::string_view head) {
  return reads_as_utf16(head, "\xFF\xFE", 0) || reads_as_utf16(head, "\xFE\xFF", 1);
}

}  // namespace filter_service
