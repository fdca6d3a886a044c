#pragma once

// Tells text from raw samples. Printable bytes alone prove nothing: the sample 0.7 is "333?".

#include <string_view>

namespace filter_service {

/// For ASCII, UTF-8 and the 8-bit code pages. `head` is the start of an input, cut only at a whole sample.
[[nodiscard]] bool looks_like_text(std::string_view head);

/// In either byte order, with or without its mark.
[[nodiscard]] bool looks_like_utf16(std::string_view head);

}  // namespace filter_service
