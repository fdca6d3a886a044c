#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "beside_row.hpp"
#include "row.hpp"

namespace bench {

struct report {
  std::vector<row> rows;
  std::vector<beside_row> beside_rows;
};

/// An array with an object for each implementation in each row. What tasuki should reach against another
/// implementation, and whether it did, is in the object of that other one.
void print_json(std::ostream& out, const report& measured);

/// Replaces the file with that array. Throws `std::system_error`.
void save_json(const std::string& path, const report& measured);

}  // namespace bench
