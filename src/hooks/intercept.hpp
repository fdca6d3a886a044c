#pragma once

// What every hook does around the CUDA call that it stands for. It needs none of CUDA's headers.

#include <cstdint>

#include "hooks/state.hpp"

namespace tasuki::detail::hooks {

/// What a null stream means in a source file, by its `--default-stream`. The values are CUDA's handles.
enum class null_means : std::uint8_t { legacy = 1, per_thread = 2 };

inline bool is_default(const void* stream) noexcept {
  return reinterpret_cast<std::uintptr_t>(stream) <= static_cast<std::uintptr_t>(null_means::per_thread);
}

inline void* resolved(void* stream, null_means meaning) noexcept {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return stream != nullptr ? stream : reinterpret_cast<void*>(static_cast<std::uintptr_t>(meaning));
}

/// Tells the thread's body of a failure, and passes the status on.
inline int reported(int status, call_kind kind, error_reader reader) {
  constexpr int not_ready = 600;
  if (status == 0 || status == not_ready) [[likely]]
    return status;
  if (body* const running = current_body()) running->call_failed(status, kind, reader);
  return status;
}

template <class Call>
int intercept(void* stream, null_means meaning, call_kind kind, error_reader reader, Call call) {
  body* const running = is_default(stream) ? current_body() : nullptr;
  if (running == nullptr) [[likely]]
    return reported(call(), kind, reader);
  stream = resolved(stream, meaning);
  if (const std::optional<int> instead = running->before_default_stream(stream, kind)) return *instead;
  const int status = reported(call(), kind, reader);
  running->after_default_stream(stream);
  return status;
}

}  // namespace tasuki::detail::hooks
