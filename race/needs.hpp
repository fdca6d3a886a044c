#pragma once

// What the tool needs of the machine. Each throws `std::runtime_error` to say what is missing.

#include <filesystem>

namespace tasuki::race {

void require_gpu();
/// NVIDIA's library: where the user says, or else where toolkits keep it.
std::filesystem::path find_sanitizer(const std::filesystem::path& given);
/// Our own, which is preloaded.
std::filesystem::path find_agent();

}  // namespace tasuki::race
