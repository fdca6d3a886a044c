#include "base/failure.hpp"

#include <array>
#include <tasuki/detail/null_function.hpp>
#include <tasuki/stream.hpp>

#include "base/text.hpp"
#include "base/unseen_sync.hpp"

namespace tasuki {
namespace {

class category final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "tasuki"; }

  [[nodiscard]] std::string message(int code) const override {
    static constexpr std::array names{"success",           "pending",     "busy",           "timed out",
                                      "cancelled",         "overloaded",  "would deadlock", "job failed",
                                      "dependency failed", "device lost", "out of memory",  "invalid argument",
                                      "unsupported",       "shut down",   "forked"};
    static_assert(names.size() == static_cast<std::size_t>(errc::forked) + 1);
    const auto index = static_cast<std::size_t>(code);
    return index < names.size() ? names[index] : "unknown error";
  }
};

}  // namespace

const std::error_category& error_category() noexcept {
  // Never destroyed, so that static destructors can still use their error codes.
  static const auto* const instance = new category;  // NOLINT(bugprone-unhandled-exception-at-new)
  return *instance;
}

error::error(errc code, const std::string& text, std::exception_ptr cause)
    : std::system_error(code),
      text_("tasuki: " + make_error_code(code).message() + ": " + text),
      cause_(std::move(cause)) {}

namespace detail {

// `launch` passes a body's exception on to its caller, and the job keeps it too. The C++ runtime's reference
// count orders the caller's handler before its destruction here, but ThreadSanitizer cannot see that count.
failure::~failure() {
  const unseen_step ordered_by_the_count;
  exception = nullptr;
}

void throw_unsupported(const char* what) { throw error(errc::unsupported, what); }

void throw_null_function(const char* call, std::source_location where) {
  throw error(errc::invalid_argument, call_at(call, where) + ": the function is null or empty");
}

void check_range(const char* name, std::size_t value, std::size_t least, std::size_t most) {
  if (value >= least && value <= most) return;
  throw failure(errc::invalid_argument,
                concat(name, " is ", value, ", but must be ",
                       most == SIZE_MAX ? concat("at least ", least) : concat("from ", least, " to ", most)));
}

std::string current_exception_text() {
  if (!std::current_exception()) return "the end of its thread";  // pthread_exit unwinds with no C++ object
  try {
    throw;
  } catch (const std::exception& thrown) {
    return escape_message(thrown.what());
  } catch (...) {
    return "an exception that is no std::exception";
  }
}

}  // namespace detail
}  // namespace tasuki
