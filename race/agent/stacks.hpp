#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tasuki::race {

/// Call it once, before the others.
void prepare_stacks();

/// The calling thread's, from the first frame outside the driver and the tool. Each address is within its call.
std::vector<std::uintptr_t> stack_of_caller();

/// In a signal handler, from the instruction that was interrupted.
std::vector<std::uintptr_t> stack_from(std::uintptr_t instruction);

/// Whether the driver is at work there, by itself or through the C library.
bool is_in_driver(const std::vector<std::uintptr_t>& stack);

/// Whether the instruction is in one of the C library's functions that read past the end of a string.
bool scans_ahead(std::uintptr_t instruction);

struct code_place {
  std::string module;
  std::uintptr_t offset;
};

code_place place_of(std::uintptr_t address);

}  // namespace tasuki::race
