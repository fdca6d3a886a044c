#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace filter_service {

/// How much of an input's start `foreign_format` needs.
inline constexpr std::size_t head_bytes = 4096;

/// What an input is, such as "a WAV file", if its start shows that it is not raw samples. `head` is its first
/// `head_bytes`, or all of it. Any bytes are valid samples, so a format is named only on strong evidence.
[[nodiscard]] std::optional<std::string_view> foreign_format(std::string_view head);

}  // namespace filter_service
