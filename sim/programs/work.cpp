#include "programs/work.hpp"

#include <utility>

#include "machine/failure.hpp"
#include "machine/journal.hpp"
#include "programs/tenant.hpp"

namespace sim {
namespace {

/// A cell's words differ, so that a copy to the wrong place shows. The value 0 is a new buffer's zeros.
word word_at(std::size_t index, word value) noexcept { return value * static_cast<word>((2 * index) + 1); }

/// A cell that no single write has left has a value that no model gives.
word value_of(std::span<const word> cell) noexcept {
  for (std::size_t i = 0; i != cell.size(); ++i) {
    if (cell[i] != word_at(i, cell.front())) return fold(cell[i], 1);
  }
  return cell.front();
}

/// New memory is filled with one byte. No write leaves that in two words of a cell, unless it is 0.
bool is_junk(std::span<const word> cell) noexcept {
  constexpr word in_each_byte = 0x01010101;
  return cell.size() > 1 && cell[0] != 0 && cell[0] % in_each_byte == 0 && cell[1] == cell[0];
}

}  // namespace

bool operands::overwrites_junk() const {
  for (const auto& [words, how, pages] : parts_) {
    for (std::size_t at = 0; at != words.size() && how == mode::overwrite; at += words_per_cell_) {
      if (is_junk(words.subspan(at, words_per_cell_))) return true;
    }
  }
  return false;
}

word operands::digest(word salt) const {
  for (const auto& [words, how, pages] : parts_) {
    for (std::size_t at = 0; at != words.size() && how != mode::overwrite; at += words_per_cell_)
      salt = fold(salt, value_of(words.subspan(at, words_per_cell_)));
  }
  return salt;
}

void operands::write(word value) const {
  for (const auto& [words, how, pages] : parts_) {
    for (std::size_t i = 0; i != words.size() && how != mode::read; ++i)
      words[i] = word_at(i % words_per_cell_, value);
  }
}

void member::expect_free(const call& taker) const {
  if (user_)
    fail("call ", taker.number, " got member ", index_, " before the work of call ", *user_, " had ended");
}

void enter(call& made) {
  note("enters call #", made.number);
  if (std::exchange(made.entered, true)) fail("the body of call ", made.number, " ran twice");
  if (made.throws && !made.throws_late) throw planned_failure();
}

void take_off(call& made, std::size_t flight) {
  if (made.member_of != nullptr && !made.throws) made.member_of->take_off(made, flight);
}

void work(call& made, const operands& memory) {
  note("begins the work of call #", made.number);
  if (made.after != nullptr && leaves_digest(made.after->what) && !made.after->digest)
    fail("the work of call ", made.number, " began before that of its `after` job had ended");
  if (memory.overwrites_junk())
    fail("call ", made.number, " sees what its memory held before it was the buffer's");
  const word digest = memory.digest(made.salt);
  pause(made.work_time);
  if (made.meanwhile) made.meanwhile();
  if (memory.digest(made.salt) != digest) fail("the inputs of call ", made.number, " changed during its work");
  memory.write(digest);
  if (std::exchange(made.digest, digest)) fail("the work of call ", made.number, " ran twice");
  if (made.member_of != nullptr) made.member_of->note_end_of_work(made);
  note("ends the work of call #", made.number);
}

void work_unnamed(word salt, const operands& memory) {
  note("begins the work of a graph");
  const word digest = memory.digest(salt);
  pause(std::chrono::microseconds(one_of({0, 30, 500})));
  if (memory.digest(salt) != digest) fail("the inputs of a graph changed during its work");
  memory.write(digest);
}

}  // namespace sim
