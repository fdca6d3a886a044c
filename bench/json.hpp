#pragma once

#include <iosfwd>
#include <span>
#include <string>

#include "row.hpp"

namespace bench {

/// An array with an object for each implementation in each row. What tasuki should reach against another
/// implementation, and whether it did, is in the object of that other one.
void print_json(std::ostream& out, std::span<const row> rows);

/// Replaces the file with that array. Throws `std::system_error`.
void save_json(const std::string& path, std::span<const row> rows);

}  // namespace bench
