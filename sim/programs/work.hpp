#pragma once

// What kernels, host jobs and the holders of leases do with their buffers.

#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "machine/chance.hpp"
#include "programs/call.hpp"
#include "programs/page_table.hpp"

namespace sim {

/// What a call that `throws` throws.
struct planned_failure : std::exception {};

constexpr word fold(word digest, word value) noexcept { return static_cast<word>(mix(digest, value)); }

/// The memory of a call's accesses, in their order. It must stay mapped as long as this lasts.
class operands {
 public:
  explicit operands(std::size_t words_per_cell) noexcept : words_per_cell_(words_per_cell) {}

  template <class Span>
  void add(const Span& memory, mode how) {
    parts_.push_back({{const_cast<word*>(memory.data()), memory.size()},
                      how,
                      page_table::use(memory.data(), memory.size() * sizeof(word))});
  }

  /// Folds the value of each cell that is not overwritten into the salt.
  [[nodiscard]] word digest(word salt) const;
  /// Whether a cell that is overwritten still has what the driver left there.
  [[nodiscard]] bool overwrites_junk() const;
  /// Gives each cell that is not only read this value.
  void write(word value) const;

 private:
  struct part {
    std::span<word> words;
    mode how;
    std::shared_ptr<void> pages;
  };

  std::size_t words_per_cell_;
  std::vector<part> parts_;
};

/// One of a pool's objects. It fails the schedule if a call gets it before the last one's work has ended.
class member {
 public:
  explicit member(std::size_t index) noexcept : index_(index) {}

  /// For the start of a body.
  void expect_free(const call& taker) const;
  /// Once the body is sure to enqueue its work, and at the end of that work.
  void take(const call& user) noexcept { user_ = user.number; }
  void leave() noexcept { user_.reset(); }

 private:
  std::size_t index_;
  std::optional<std::size_t> user_;
};

/// Marks the start of the body, and throws if the call is to throw there.
void enter(call& made);

/// Tells the call's group, if it has one, that its work is on the device. Those of a batch give one `flight`.
void take_off(call& made, std::size_t flight);

/// Reads, takes its time, and then writes. Fails if anything wrote to its inputs meanwhile.
void work(call& made, const operands& memory);

/// The same for a graph, whose replays cannot tell which call they serve.
void work_unnamed(word salt, const operands& memory);

}  // namespace sim
