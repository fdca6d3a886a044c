#pragma once

// What a binding for another language needs, beyond call.hpp.

#include <memory>
#include <tasuki/detail/call.hpp>
#include <type_traits>
#include <utility>

namespace tasuki::detail {

/// For a `body(stream, views)` that a job is to take.
template <class Body>
body_source source_of(Body& body) {
  const auto take = [](void* object) {
    return owned_body(std::in_place, std::move(*static_cast<Body*>(object)));
  };
  return {&body, take, std::is_trivially_destructible_v<Body>};
}

/// The same for one that writes a batched job's item, and may be destroyed on any thread.
template <class Body>
body_source item_source_of(Body& body, const std::shared_ptr<batcher>& kind) {
  return {&body, source_of(body).take, true, &kind};
}

/// Gives `verb(request)`. With `never_waits` that is its `try_` form, and a refusal is thrown.
template <class Verb>
auto call_or_refuse(call request, bool never_waits, Verb verb) {
  refusal refused;
  if (never_waits) request.refused = &refused;
  auto given = verb(request);
  if (refused.details) std::rethrow_exception(refused.details);
  if (refused.code != errc{}) throw error(refused.code, "the call would have had to wait");
  return given;
}

/// Has the process's main thread call this every 50 ms while it sleeps in a wait that `pthread_cancel` could
/// end. True ends the wait with `cancelled`. It may call the library, but then a wait throws `unsupported`.
TASUKI_EXPORT void interrupt_waits_by(bool (*is_interrupted)()) noexcept;

/// Has later work on one of another code's streams follow all that is on the other now. It works in a body too.
TASUKI_EXPORT void order_streams(engine& runtime, CUstream_st* ahead, CUstream_st* behind);

/// For the holder of the host's turn on that range. The memory that it was given stays valid, and this
/// buffer's, as long as the result does.
TASUKI_EXPORT std::shared_ptr<const void> keep_host_memory(const buffer_ref& part);

}  // namespace tasuki::detail
