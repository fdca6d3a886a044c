#pragma once

#include <cstddef>

namespace tasuki::race {

/// What an x86-64 instruction that has faulted does with memory. The fault itself tells only of its first byte.
struct host_instruction {
  std::size_t bytes = 1;  ///< At least. It is exact for the plain moves of words and vectors.
  bool is_atomic = false;
};

/// It reads no further than the instruction's opcode.
host_instruction decode(const unsigned char* code);

}  // namespace tasuki::race
