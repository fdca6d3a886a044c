#pragma once

#include <boost/container/small_vector.hpp>
#include <vector>

#include "backend/backend.hpp"
#include "backend/cuda/cuda_context.hpp"
#include "hooks/state.hpp"

namespace tasuki::detail::cuda {

/// One run of a body, and what the hooks have seen it do. It is for the body's thread alone.
///
/// A call on a default stream is tied to the body's stream by an event on each side, and that stream is
/// followed once more at the end. Moving the call to the body's stream instead would part it from later calls
/// that no hook sees, such as those inside cuBLAS.
class running_body final : hooks::body {
 public:
  running_body(const context& owner, cudaStream_t stream) noexcept : owner_(owner), stream_(stream) {}
  running_body(const running_body&) = delete;
  running_body& operator=(const running_body&) = delete;

  /// The innermost on this thread, which must be in one.
  static running_body& current() noexcept { return static_cast<running_body&>(*hooks::current_body()); }

  // backend.hpp has the contract of these three.
  void run(const backend::body& work);
  capture_result capture(const backend::body& work);
  bool leave_capture() override;

 private:
  enum class mode : std::uint8_t {
    plain,
    capturing,
    discarding,  ///< The stream is still captured, but the body will be called again and nothing may run.
  };

  struct first_error {
    cudaError_t status = cudaSuccess;
    const char* what = nullptr;
  };

  std::optional<int> before_default_stream(void* stream, hooks::call_kind kind) override;
  void after_default_stream(void* stream) override;
  void module_entered(hooks::error_reader of_the_module) override;
  void call_failed(int status, hooks::call_kind kind, hooks::error_reader of_its_module) override;
  void event_recorded() override { recorded_event_ = true; }
  void capture_begun(void* stream) override;
  void capture_ended(void* stream) override;

  [[nodiscard]] bool is_capturing(cudaStream_t stream) const noexcept;
  void note(cudaError_t status, const char* what) noexcept;
  void read_last_errors() noexcept;
  first_error take_error() noexcept;
  void follow(cudaStream_t default_stream) noexcept;
  void discard_capture(cudaStream_t stream) noexcept;
  void wind_up() noexcept;
  void set_mode(mode next) noexcept;

  const context& owner_;
  cudaStream_t stream_;
  mode mode_ = mode::plain;
  bool recorded_event_ = false;  // since the capture began
  first_error error_;
  boost::container::small_vector<hooks::error_reader, 2> modules_;  // whose last errors are the body's
  std::vector<cudaStream_t> default_streams_;
  std::vector<cudaStream_t> open_captures_;  // the body's own
};

}  // namespace tasuki::detail::cuda
