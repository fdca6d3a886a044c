#pragma once

#include <exception>
#include <stdexcept>
#include <string>
#include <system_error>
#include <tasuki/detail/config.hpp>
#include <type_traits>

namespace tasuki {

/// Why a call or a job did not succeed. Compares with `std::error_code`.
enum class errc {     // NOLINT(performance-enum-size): std::error_code stores an int
  pending = 1,        ///< The job has not ended yet.
  busy,               ///< A `try_` verb would have waited for a buffer, a job or a copy.
  timed_out,          ///< The time limit passed first.
  cancelled,          ///< By `job::cancel`, a stop token or `runtime::shutdown_for`.
  overloaded,         ///< A `try_` verb would have waited for queue room, a stream or memory.
  would_deadlock,     ///< The wait could never end. The message walks the cycle.
  job_failed,         ///< A body threw, or the driver refused the job's work.
  dependency_failed,  ///< An earlier failure left the data unusable, or an `.after` job failed.
  device_lost,        ///< The device faulted or cannot be started. Only a new process recovers.
  out_of_memory,      ///< The bytes do not fit the limit or the device.
  invalid_argument,   ///< The call is wrong in itself.
  unsupported,        ///< Not possible on this backend, or in this place.
  shut_down,          ///< The runtime takes no more calls.
  forked,             ///< The process is a forked child of one that made a runtime.
};

TASUKI_EXPORT const std::error_category& error_category() noexcept;

inline std::error_code make_error_code(errc code) noexcept {
  return {static_cast<int>(code), error_category()};
}

/// What the library throws. Its text names the operation, buffer, job and source line, and for `timed_out`
/// who holds the buffer. Jobs' numbers only tell them apart, and do not follow the order of the calls. Names
/// may hold any bytes, and are escaped.
class TASUKI_EXPORT error : public std::system_error {
 public:
  error(errc code, const std::string& text, std::exception_ptr cause = nullptr);

  [[nodiscard]] const char* what() const noexcept override { return text_.what(); }

  /// The exception from a body or host job that began the failure, if one did. Otherwise null.
  ///
  /// It lives as long as a job or a failed range refers to it, and may be destroyed under an internal lock. So
  /// it must not own a handle of the library, or call the library from its destructor.
  [[nodiscard]] std::exception_ptr cause() const noexcept { return cause_; }

 private:
  std::runtime_error text_;  // a string whose copies cannot throw
  std::exception_ptr cause_;
};

}  // namespace tasuki

template <>
struct std::is_error_code_enum<tasuki::errc> : std::true_type {};
