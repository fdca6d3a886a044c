#pragma once

// The tables for people to read. Every line is flushed, so a run that is cut short loses nothing.

#include <iosfwd>
#include <string>
#include <string_view>

#include "beside_row.hpp"
#include "checks/check.hpp"
#include "harness/compare.hpp"
#include "row.hpp"

namespace bench {

void print_title(std::ostream& out, std::string_view gpu, const schedule& plan);

void print_row_heading(std::ostream& out);
void print_row(std::ostream& out, const row& measured);

void print_beside_heading(std::ostream& out);
void print_beside_row(std::ostream& out, const beside_row& measured);

/// Such as "4 KiB urgent".
std::string describe(request_kind request);

void print_finding_heading(std::ostream& out);
void print_finding(std::ostream& out, std::string_view name, const finding& found);

}  // namespace bench
