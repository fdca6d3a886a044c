#include "race/host_code.hpp"

namespace tasuki::race {
namespace {

/// The prefix that chooses among the forms of a vector instruction, as VEX numbers them.
enum form : unsigned char { packed, packed_66, scalar_f3, scalar_f2 };

/// For an opcode that follows 0F.
std::size_t vector_move(unsigned opcode, unsigned chosen, std::size_t whole) {
  switch (opcode) {
    case 0x10:  // movups, movss and their like
    case 0x11:
      if (chosen >= scalar_f3) return chosen == scalar_f3 ? 4 : 8;
      return whole;
    case 0x28:  // movaps
    case 0x29:
      return whole;
    case 0x6f:  // movdqa, movdqu
    case 0x7f:
    case 0xe7:  // movntdq
      return chosen == packed ? 8 : whole;
    default:
      return 1;
  }
}

}  // namespace

host_instruction decode(const unsigned char* code) {
  host_instruction found;
  unsigned chosen = packed;
  for (;; ++code) {
    if (*code == 0xf0) {
      found.is_atomic = true;
    } else if (*code == 0x66) {
      chosen = packed_66;
    } else if (*code == 0xf3 || *code == 0xf2) {
      chosen = *code == 0xf3 ? scalar_f3 : scalar_f2;
    } else {
      break;
    }
  }
  std::size_t word = chosen == packed_66 ? 2 : 4;
  if ((*code & 0xf0U) == 0x40 && (*code++ & 8U) != 0) word = 8;  // REX.W

  switch (code[0]) {
    case 0x86:  // xchg
    case 0x87:
      found.is_atomic = true;
      break;
    case 0x89:  // mov
    case 0x8b:
    case 0xc7:
      found.bytes = word;
      break;
    case 0x0f:
      found.bytes = vector_move(code[1], chosen, 16);
      break;
    case 0xc5:  // VEX of two bytes, and of three
      found.bytes = vector_move(code[2], code[1] & 3U, (code[1] & 4U) != 0 ? 32 : 16);
      break;
    case 0xc4:
      if ((code[1] & 0x1fU) == 1)
        found.bytes = vector_move(code[3], code[2] & 3U, (code[2] & 4U) != 0 ? 32 : 16);
      break;
    case 0x62:  // EVEX, unless it has a mask
      if ((code[1] & 7U) == 1 && (code[3] & 7U) == 0)
        found.bytes = vector_move(code[4], code[2] & 3U, std::size_t{16} << ((code[3] >> 5U) & 3U));
      break;
    default:
      break;
  }
  return found;
}

}  // namespace tasuki::race
