#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace filter_service {

/// Fills its argument with a signal's next samples and returns their count, which falls short only at the end.
/// Not thread-safe.
using signal_source = std::function<std::size_t(std::span<float>)>;

/// Raw little-endian float32 from a file or a pipe. An input that is unreadable, empty, in another format or
/// cut off within a sample throws: from this call where that is known already, and otherwise from the source.
[[nodiscard]] signal_source file_signal(const std::string& path);

/// `length` samples of noise between -1 and 1, the same on every run.
[[nodiscard]] signal_source generated_signal(std::uint64_t length);

}  // namespace filter_service
