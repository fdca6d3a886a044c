#pragma once

#include <cuda.h>
#include <sanitizer.h>

#include "race/events.hpp"

namespace tasuki::race {

/// While it lasts, this thread's CUDA calls are the tool's own, and no other thread's capture forbids them.
class own_calls {
 public:
  own_calls();
  own_calls(const own_calls&) = delete;
  own_calls& operator=(const own_calls&) = delete;
  ~own_calls();

  [[nodiscard]] static bool are_made() noexcept;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

template <class T>
handle handle_of(T* pointer) {
  return reinterpret_cast<handle>(pointer);
}

/// A stream as the driver knows it, never null, and as the analysis does.
struct stream_ref {
  CUstream native;
  handle key;

  [[nodiscard]] bool is_capturing() const;
  /// Of work that this thread puts on it.
  [[nodiscard]] origin_ptr origin_of(work_kind kind, std::string name) const;
};

/// The contexts of one device count as one, which can only hide a race. That of the thread is as this last
/// found it.
void note_context(CUcontext current);
handle current_device();

/// As a call names it. Null means the per-thread stream in that variant of a call.
stream_ref stream_named(CUstream named, bool per_thread_variant);
/// As the Sanitizer API reports it, with null for either default stream.
stream_ref stream_reported(CUcontext context, CUstream reported, Sanitizer_StreamHandle unique);

/// Not within another callback.
void stream_made(CUstream made);

}  // namespace tasuki::race
