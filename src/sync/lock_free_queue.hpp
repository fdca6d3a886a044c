#pragma once

#include <cstddef>

namespace tasuki::detail {

/// Passes pointers between any number of threads, in order and without a lock.
class lock_free_queue {
 public:
  /// It takes more nodes when it needs them and then keeps them, so a warm one does not allocate.
  explicit lock_free_queue(std::size_t first_nodes);
  lock_free_queue(const lock_free_queue&) = delete;
  lock_free_queue& operator=(const lock_free_queue&) = delete;
  ~lock_free_queue();

  void push(void* item);

  /// Null if there is none.
  void* pop() noexcept;

 private:
  struct nodes;
  nodes* nodes_;  // no unique_ptr, whose code the linker could take from an instrumented file
};

}  // namespace tasuki::detail
