#include "c/boundary.hpp"

#include <array>
#include <cstdio>
#include <new>

#include "base/failure.hpp"
#include "base/text.hpp"

static_assert(TASUKI_PENDING == static_cast<int>(tasuki::errc::pending) &&
              TASUKI_FORKED == static_cast<int>(tasuki::errc::forked));

namespace tasuki::c {
namespace {

/// With no destructor, so that it serves a thread to the last.
thread_local std::array<char, 4096> last_error{};

tasuki_status fail(tasuki_status status, const char* function, const char* text) noexcept {
  static_cast<void>(std::snprintf(last_error.data(), last_error.size(), "%s: %s", function, text));
  return status;
}

}  // namespace

tasuki_status guarded(const char* function, detail::function_ref<> work) {
  try {
    work();
    return TASUKI_OK;
  } catch (const error& why) {
    return fail(static_cast<tasuki_status>(why.code().value()), function, why.what());
  } catch (const std::bad_alloc&) {
    return fail(TASUKI_OUT_OF_MEMORY, function, "the host's heap is full");
  } catch (const std::system_error& no_resource) {
    return fail(TASUKI_OUT_OF_MEMORY, function, no_resource.what());
  } catch (const std::exception& of_a_body) {
    return fail(TASUKI_JOB_FAILED, function, of_a_body.what());
  } catch (...) {
    if (!std::current_exception()) throw;  // `pthread_cancel` and `pthread_exit` must go on unwinding
    return fail(TASUKI_JOB_FAILED, function, "the body threw an exception that is no std::exception");
  }
}

void refuse(const std::string& why) { throw error(errc::invalid_argument, why); }

void check_size(const char* type, std::size_t given, std::size_t wanted) {
  if (given != wanted)
    refuse(detail::concat(type, "::size is ", given, ", but must be its sizeof, which is ", wanted));
}

void check_flags(unsigned given, unsigned known) {
  if ((given & ~known) != 0) refuse(detail::concat("the flags ", given & ~known, " are not known here"));
}

}  // namespace tasuki::c

const char* tasuki_last_error() { return tasuki::c::last_error.data(); }
