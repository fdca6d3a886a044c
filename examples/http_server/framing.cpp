#include "framing.hpp"

#include <algorithm>
#include <cctype>

namespace http_server {

std::size_t leading_line_ends(std::string_view input) {
  return std::min(input.find_first_not_of("\r\n"), input.size());
}

bool could_begin_chunk(std::string_view input) {
  const auto is_binary = [](unsigned char each) {
    return std::iscntrl(each) != 0 && each != '\t' && each != '\r' && each != '\n';
  };
  if (std::ranges::any_of(input, is_binary)) return false;

  input.remove_prefix(leading_line_ends(input));  // the end of the chunk before
  const std::size_t digits = input.find_first_not_of("0123456789abcdefABCDEF");
  if (digits == std::string_view::npos) return true;
  return digits != 0 && std::string_view("\r; \t").find(input[digits]) != std::string_view::npos;
}

}  // namespace http_server
