#pragma once

// A call with its types removed: what the templates in request.hpp hand to the compiled library.

#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <source_location>
#include <span>
#include <stop_token>
#include <string>
#include <tasuki/detail/borrowed_body.hpp>
#include <tasuki/detail/buffer_ref.hpp>
#include <tasuki/detail/lease_ref.hpp>
#include <tasuki/detail/unique_function.hpp>
#include <tasuki/error.hpp>
#include <tasuki/group.hpp>
#include <tasuki/job.hpp>
#include <tasuki/result.hpp>
#include <tasuki/stream.hpp>
#include <vector>

namespace tasuki::detail {

class batcher;
class engine;
class member_pool;

struct call_options {
  std::vector<job> after;
  std::string name;
  std::stop_token stop;
  std::optional<tasuki::group> group;
  std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max();
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
  tasuki::priority priority = tasuki::priority::normal;
  bool droppable = false;
  bool when_ready = false;
  /// For a lease on `device` buffers that stands for writers whom the runtime cannot see. It gives no memory
  /// and copies nothing.
  bool in_place = false;
  /// For a queued read lease whose memory is to be that of the device.
  bool lends_device_memory = false;
  /// Not zero for a launch that may hold its stream for long, and so leaves its thread's own alone. Launches
  /// with one value probably wait for the same thing. Only the choice of stream depends on it.
  std::uintptr_t stalls_for = 0;
};

struct flat_access {
  const buffer_ref* buffer;
  access_mode mode;
};

/// Why a `try_` verb gave no value.
struct refusal {
  errc code{};
  std::exception_ptr details;
};

/// Makes a `result` of `verb(refusal*)`.
template <class Verb>
auto attempt(std::source_location where, Verb verb) {
  refusal refused;
  auto given = verb(&refused);
  using outcome = result<decltype(given)>;
  return refused.code == errc{} ? outcome(std::move(given)) : outcome(refused.code, where, refused.details);
}

struct call {
  engine& runtime;
  std::span<const flat_access> accesses;
  const call_options& options;
  std::source_location where;
  refusal* refused;  ///< Null if the call may wait and throw.
  const char* shown_as =
      nullptr;  ///< For messages, if the user called another verb than the one that does the work.
  const std::shared_ptr<member_pool>* pool = nullptr;  ///< If it names one.
};

/// The views are in the order of the accesses, after that of the job's member if it has one. A host job ignores
/// the stream. A batched job first gets a view where it writes its item, and then its table if it has one.
/// `lease_then` gets only one, of its `lease_ref`s.
using owned_body = unique_function<stream, const view*>;

/// Moves the caller's callable, which happens only once the job has been accepted.
struct body_source {
  void* object;
  owned_body (*take)(void* object);
  bool trivial_destructor;
  const std::shared_ptr<batcher>* batch = nullptr;  ///< For a batched job.
  std::size_t table_entries = 0;  ///< For one that names ranges of buffers: how many they hold in all.
};

TASUKI_EXPORT job launch(const call& request, const borrowed_body& body);
TASUKI_EXPORT job launch(const call& request, const body_source& batched);
TASUKI_EXPORT job submit(const call& request, const body_source& body);
TASUKI_EXPORT job on_host(const call& request, const body_source& body);
TASUKI_EXPORT job lease_then(const call& request, const body_source& body);
TASUKI_EXPORT void lease(const call& request, std::span<lease_ref> granted);

TASUKI_EXPORT job launch_on(const call& request, CUstream_st* foreign, const borrowed_body& body);
TASUKI_EXPORT void lease_on(const call& request, CUstream_st* foreign, std::span<lease_ref> granted);
TASUKI_EXPORT job prefetch(const call& request, bool to_device);

// These have one access.
TASUKI_EXPORT void copy_from_host(const call& request, std::span<const std::byte> from);
TASUKI_EXPORT void copy_to_host(const call& request, std::span<std::byte> to);
TASUKI_EXPORT job submit_copy_from(const call& request, const buffer_ref& from);

}  // namespace tasuki::detail
