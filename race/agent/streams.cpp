#include "agent/streams.hpp"

#include <pthread.h>

#include <array>
#include <charconv>

#include "agent/monitor.hpp"

namespace tasuki::race {
namespace {

constexpr std::size_t max_devices = 64;

constinit thread_local int own_depth = 0;
constinit thread_local CUcontext last_context = nullptr;
constinit thread_local CUdevice device = 0;

// Default streams go by the addresses of these.
constinit std::array<char, max_devices> legacy_streams{};
constinit thread_local std::array<char, max_devices> per_thread_streams{};

void end_per_thread_streams(void* /*unused*/) {
  if (!monitor::is_open()) return;
  const monitor::turn now;
  for (const char& each : per_thread_streams) now->checker.order().end_stream(handle_of(&each));
}

handle per_thread_stream() {
  static const pthread_key_t at_exit = [] {
    pthread_key_t made{};
    pthread_key_create(&made, end_per_thread_streams);
    return made;
  }();
  pthread_setspecific(at_exit, &per_thread_streams);
  return handle_of(&per_thread_streams.at(current_device() - 1));
}

}  // namespace

own_calls::own_calls() {
  ++own_depth;
  cuThreadExchangeStreamCaptureMode(&mode_);
}

own_calls::~own_calls() {
  cuThreadExchangeStreamCaptureMode(&mode_);
  --own_depth;
}

bool own_calls::are_made() noexcept { return own_depth != 0; }

bool stream_ref::is_capturing() const {
  if (native == CU_STREAM_LEGACY) return false;
  const own_calls ours;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return cuStreamIsCapturing(native, &status) == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE;
}

origin_ptr stream_ref::origin_of(work_kind kind, std::string name) const {
  const std::shared_ptr<origin> made = origin_here(kind, std::move(name));
  made->on_default_stream = native == CU_STREAM_LEGACY || native == CU_STREAM_PER_THREAD;
  if (made->on_default_stream) {
    made->stream = native == CU_STREAM_LEGACY ? "the legacy default stream" : "its thread's default stream";
  } else {
    std::array<char, 16> digits{};
    made->stream =
        "stream 0x" + std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), key, 16).ptr);
  }
  return made;
}

void note_context(CUcontext current) {
  if (current == nullptr || std::exchange(last_context, current) == current) return;
  const own_calls ours;
  cuCtxGetDevice(&device);
}

handle current_device() { return (static_cast<handle>(device) % max_devices) + 1; }

stream_ref stream_named(CUstream named, bool per_thread_variant) {
  if (named == nullptr) named = per_thread_variant ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  stream_ref found{named, handle_of(named)};
  if (named == CU_STREAM_LEGACY) found.key = handle_of(&legacy_streams.at(current_device() - 1));
  if (named == CU_STREAM_PER_THREAD) found.key = per_thread_stream();

  // One that was not seen being made is taken for the kind with more order.
  const monitor::turn now;
  timelines& order = now->checker.order();
  const stream_kind kind = named == CU_STREAM_LEGACY ? stream_kind::legacy : stream_kind::blocking;
  if (!order.knows(found.key) && !order.add_stream(found.key, {kind, current_device()}))
    monitor::count(gap::forgotten);
  return found;
}

stream_ref stream_reported(CUcontext context, CUstream reported, Sanitizer_StreamHandle unique) {
  Sanitizer_StreamHandle legacy = unique;
  if (reported == nullptr) sanitizerGetStreamHandle(context, nullptr, &legacy);
  return stream_named(reported, unique != legacy);
}

void stream_made(CUstream made) {
  unsigned flags = 0;
  {
    const own_calls ours;
    cuStreamGetFlags(made, &flags);
  }
  const stream_kind kind =
      (flags & CU_STREAM_NON_BLOCKING) != 0 ? stream_kind::non_blocking : stream_kind::blocking;
  if (!monitor::turn()->checker.order().add_stream(handle_of(made), {kind, current_device()}))
    monitor::count(gap::forgotten);
}

}  // namespace tasuki::race
