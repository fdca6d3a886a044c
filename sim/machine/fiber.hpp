#pragma once

#include <boost/context/fiber.hpp>

namespace sim {

/// A stack that runs until it passes the system's thread to another. One that was never started stands for the
/// system's own stack.
class fiber {
 public:
  /// `run` is called at the first switch to this fiber, and gives the one that goes on after it. The stack is
  /// kept for the next start.
  void start(fiber& (*run)());

  /// Call it on the running fiber. It returns when another switches back.
  void switch_to(fiber& next);

 private:
  /// The C++ runtime's `__cxa_eh_globals`. It keeps one for each thread, and a fiber may switch in a handler.
  struct exception_state {
    void* caught = nullptr;
    unsigned uncaught = 0;
  };

  void hand_over(fiber& next) noexcept;
  void take_over(boost::context::fiber&& left) noexcept;

  boost::context::fiber context_;
  boost::context::stack_context stack_;
  exception_state exceptions_;
  fiber* resumed_by_ = nullptr;
};

}  // namespace sim
