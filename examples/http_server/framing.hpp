#pragma once

// Judges bytes that Beast's parser has not taken yet.

#include <cstddef>
#include <string_view>

namespace http_server {

/// How many CR and LF characters `input` begins with. Some clients send them between requests.
[[nodiscard]] std::size_t leading_line_ends(std::string_view input);

/// Whether more input could make this the line before a chunk, or the last such line and its trailers. Beast
/// judges only a whole line, and raw samples may never end one.
[[nodiscard]] bool could_begin_chunk(std::string_view input);

}  // namespace http_server
