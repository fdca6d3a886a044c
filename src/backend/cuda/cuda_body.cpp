#include "backend/cuda/cuda_body.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "backend/cuda/cuda_graphs.hpp"
#include "base/failure.hpp"
#include "base/scope_exit.hpp"

namespace tasuki::detail::cuda {
namespace {

constexpr const char* in_the_body = "a CUDA call or kernel launch in the body";
constexpr const char* ordering = "ordering the body's work on a default stream";

using owned_event = std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)>;

/// A new one each time, because it must be of the current context, and a body may have changed that.
owned_event event_after(cudaStream_t stream) {
  cudaEvent_t made = nullptr;
  check(cudaEventCreateWithFlags(&made, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  owned_event event(made, cudaEventDestroy);
  check(cudaEventRecord(made, stream), "cudaEventRecord");
  return event;
}

/// False if it was there already.
template <class List>
bool add_once(List& all, typename List::value_type added) {
  if (std::ranges::find(all, added) != all.end()) return false;
  all.push_back(added);
  return true;
}

}  // namespace

[[gnu::hot]] void running_body::run(const backend::body& work) {
  const current_context current(owner_);
  const hooks::body_scope watched(this);
  scope_exit unwinding([&] {
    wind_up();
    take_error();
  });
  work({backend_kind::cuda, stream_});
  unwinding.dismiss();
  wind_up();
  const first_error first = take_error();
  check(first.status, first.what);
}

void running_body::wind_up() noexcept {
  for (cudaStream_t each : open_captures_) discard_capture(each);
  // A capture that no hook saw begin would take in the job's event, and with it the stream's later jobs.
  if (is_capturing(stream_)) [[unlikely]]
    discard_capture(stream_);
  for (cudaStream_t each : default_streams_) {
    CUcontext bodys = owner_.enter();
    follow(each);
    owner_.leave(bodys);
  }
}

bool running_body::is_capturing(cudaStream_t stream) const noexcept {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return owner_.calls.is_capturing(stream, &status) == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void running_body::discard_capture(cudaStream_t stream) noexcept {
  note(cudaErrorStreamCaptureUnmatched, "the body left a stream capture open");
  const hooks::body_scope own_calls(nullptr);
  cudaGraph_t unwanted = nullptr;
  if (cudaStreamEndCapture(stream, &unwanted) == cudaSuccess) cudaGraphDestroy(unwanted);
  cudaGetLastError();
}

void running_body::capture_begun(void* stream) { add_once(open_captures_, static_cast<cudaStream_t>(stream)); }

void running_body::capture_ended(void* stream) { std::erase(open_captures_, stream); }

// Errors.

void running_body::note(cudaError_t status, const char* what) noexcept {
  if (error_.status == cudaSuccess) error_ = {status, what};
}

[[gnu::hot]] void running_body::module_entered(hooks::error_reader of_the_module) {
  if (add_once(modules_, of_the_module)) of_the_module();  // what it holds is older than the body
}

/// Lost work fails the job whatever the body does next, since libraries such as CUB clear the last error. Any
/// other failure does so only if it is still the last error at the end.
void running_body::call_failed(int status, hooks::call_kind kind, hooks::error_reader of_its_module) {
  if (kind != hooks::call_kind::other) note(static_cast<cudaError_t>(status), in_the_body);
  add_once(modules_, of_its_module);
}

void running_body::read_last_errors() noexcept {
  for (const hooks::error_reader each : modules_) note(static_cast<cudaError_t>(each()), in_the_body);
}

running_body::first_error running_body::take_error() noexcept {
  read_last_errors();
  return std::exchange(error_, {});
}

// Default streams.

std::optional<int> running_body::before_default_stream(void* stream, hooks::call_kind kind) {
  if (!leave_capture()) return kind == hooks::call_kind::work ? cudaSuccess : cudaErrorStreamCaptureInvalidated;
  auto* const stray = static_cast<cudaStream_t>(stream);
  if (is_capturing(stray)) return std::nullopt;  // by the body, so nothing runs now
  if (is_capturing(stream_)) {
    note(cudaErrorStreamCaptureImplicit, "the body used a default stream while it captured its own");
    return cudaErrorStreamCaptureImplicit;
  }
  const hooks::body_scope own_calls(nullptr);
  try {
    const owned_event so_far = [&] {
      const context_scope ours(owner_);
      return event_after(stream_);
    }();
    check(cudaStreamWaitEvent(stray, so_far.get(), cudaEventWaitDefault), "cudaStreamWaitEvent");
  } catch (const failure& why) {
    const cudaError_t status = why.code == errc::device_lost ? cudaErrorLaunchFailure : cudaErrorIllegalState;
    note(status, ordering);
    return status;
  }
  add_once(default_streams_, stray);
  return std::nullopt;
}

void running_body::after_default_stream(void* stream) {
  if (!is_capturing(static_cast<cudaStream_t>(stream))) follow(static_cast<cudaStream_t>(stream));
}

/// Of the current context.
void running_body::follow(cudaStream_t default_stream) noexcept {
  const hooks::body_scope own_calls(nullptr);
  try {
    const owned_event so_far = event_after(default_stream);
    const context_scope ours(owner_);
    check(cudaStreamWaitEvent(stream_, so_far.get(), cudaEventWaitDefault), "cudaStreamWaitEvent");
  } catch (const failure&) {
    note(cudaStreamSynchronize(default_stream), ordering);
    cudaGetLastError();
  }
}

// Captures for a graph.

void running_body::set_mode(mode next) noexcept {
  const int change = static_cast<int>(next != mode::plain) - static_cast<int>(mode_ != mode::plain);
  hooks::shared->captures += change;
  mode_ = next;
}

capture_result running_body::capture(const backend::body& work) {
  // The errors of a capture are forgotten with it, and earlier ones must not be.
  read_last_errors();
  if (error_.status != cudaSuccess) return {};
  set_mode(mode::capturing);
  const scope_exit ended([&] { set_mode(mode::plain); });
  if (hooks::shared->synchronisations.load() != 0 || !begin_capture(stream_)) return {};
  recorded_event_ = false;
  try {
    work({backend_kind::cuda, stream_});
  } catch (...) {
    if (mode_ == mode::plain) throw;
    set_mode(mode::discarding);
  }
  if (mode_ == mode::plain) return {.has_run = true};
  const bool whole = take_error().status == cudaSuccess && mode_ == mode::capturing;
  graph_ptr captured = end_capture(owner_, stream_);
  return {.captured = whole ? std::move(captured) : nullptr};
}

bool running_body::leave_capture() {
  if (mode_ != mode::capturing) return mode_ == mode::plain;
  // An event that was recorded in a capture cannot be waited for after it.
  if (recorded_event_) {
    set_mode(mode::discarding);
    return false;
  }
  try {
    const graph_ptr so_far = end_capture(owner_, stream_);
    const graph_ptr executable = so_far ? instantiate(owner_, *so_far) : nullptr;
    if (!executable || !replay(owner_, stream_, *executable)) {
      if (begin_capture(stream_)) {
        set_mode(mode::discarding);
        return false;
      }
      note(cudaErrorStreamCaptureInvalidated, "giving up a graph's capture");
    }
  } catch (const failure&) {
    note(cudaErrorLaunchFailure, "giving up a graph's capture");  // only a lost device gets here
  }
  set_mode(mode::plain);
  return true;
}

}  // namespace tasuki::detail::cuda
