#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "race/access_table.hpp"
#include "race/events.hpp"

namespace tasuki::race {

/// What a kernel's machine code says about how it may order itself with others. The Sanitizer API does not tell
/// an atomic load or store from a plain one, and shows no fences.
struct kernel_code {
  std::vector<std::uint32_t> marked{};  ///< The numbers of its flag loads, flag stores and reductions.
  bool may_wait = false;                ///< It has a flag load or an exchange.
  bool has_system_flags = false;
  bool has_fence = false;  ///< For the device, or for the system.
  bool has_system_fence = false;
};

/// For the instructions of one function, for that compute capability (such as 90) from 7.5 on.
kernel_code scan_instructions(std::span<const std::byte> code, unsigned capability);

struct module_code {
  std::unordered_map<std::string, kernel_code> kernels;  ///< By mangled name, those that have any of the above.
  std::vector<std::string> variables;                    ///< Its `__device__` ones.
};

/// Anything but a cubin is empty.
module_code scan_cubin(std::span<const std::byte> image);

/// Reads the entries that a launch has filled.
footprint footprint_of(std::span<const table::entry> entries, const kernel_code& code, bool had_system_atomic);

}  // namespace tasuki::race
