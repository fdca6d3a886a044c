#pragma once

#include <tasuki/options.hpp>

namespace tasuki::detail {

/// Passes pointers between any number of threads without a lock: urgent ones first, otherwise in order.
class handover {
 public:
  handover();
  handover(const handover&) = delete;
  handover& operator=(const handover&) = delete;
  ~handover();

  void push(void* item, priority level);

  /// Null if there is none.
  void* pop() noexcept;

 private:
  struct queues;
  queues* queues_;  // no unique_ptr, whose code the linker could take from an instrumented file
};

}  // namespace tasuki::detail
