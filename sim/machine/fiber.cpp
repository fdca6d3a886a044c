#include "machine/fiber.hpp"

#include <cxxabi.h>

#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstring>
#include <memory>
#include <utility>

namespace sim {
namespace {

constexpr std::size_t stack_bytes = std::size_t{256} << 10;

struct borrowed_stack {
  [[nodiscard]] boost::context::stack_context allocate() const noexcept { return stack; }
  static void deallocate(boost::context::stack_context& /*stack*/) noexcept {}

  boost::context::stack_context stack;
};

}  // namespace

void fiber::start(fiber& (*run)()) {
  if (stack_.sp == nullptr) stack_ = boost::context::protected_fixedsize_stack(stack_bytes).allocate();
  exceptions_ = {};
  context_ = {std::allocator_arg, borrowed_stack{stack_}, [this, run](boost::context::fiber&& left) {
                take_over(std::move(left));
                fiber& next = run();
                hand_over(next);
                return std::move(next.context_);
              }};
}

void fiber::switch_to(fiber& next) {
  hand_over(next);
  take_over(std::move(next.context_).resume());
}

void fiber::hand_over(fiber& next) noexcept {
  void* const current = abi::__cxa_get_globals();
  std::memcpy(static_cast<void*>(&exceptions_), current, sizeof exceptions_);
  std::memcpy(current, &next.exceptions_, sizeof exceptions_);
  next.resumed_by_ = this;
}

void fiber::take_over(boost::context::fiber&& left) noexcept { resumed_by_->context_ = std::move(left); }

}  // namespace sim
