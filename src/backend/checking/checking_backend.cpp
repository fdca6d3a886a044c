#include "backend/checking/checking_backend.hpp"

#include <array>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "sync/process.hpp"

namespace tasuki::detail {
namespace {

std::optional<std::uint64_t> number_from_environment(const char* name, std::uint64_t most) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set any
  if (value == nullptr || *value == '\0') return std::nullopt;
  const char* const end = value + std::strlen(value);
  std::uint64_t number = 0;
  const auto [stop, problem] = std::from_chars(value, end, number);
  if (problem == std::errc() && stop == end && number <= most) return number;
  throw failure(errc::invalid_argument,
                concat(name, " is ", quote(value), ", but must be a number from 0 to ", most));
}

// Not a std::string, which would be destroyed before the leases that a thread's other thread-locals hold.
thread_local std::array<char, 512> errand{};

const char* copy_towards(side destination) { return destination == side::device ? "an upload" : "a download"; }

use_label label(const char* what) {
  return std::make_shared<const std::string>(concat(what, " for ", errand.data()));
}

}  // namespace

void settle_checking(options& settings) {
  if (!settings.jitter_seed) settings.jitter_seed = number_from_environment("TASUKI_SEED", UINT64_MAX);
  const bool asked = number_from_environment("TASUKI_CHECK", 1) == 1U;
  settings.check = settings.check || asked || settings.jitter_seed.has_value();
}

checking_backend::checking_backend(std::unique_ptr<backend> checked, std::optional<std::uint64_t> seed)
    : forwarding_backend(std::move(checked)), spoiler_(inner().create_stream(priority::urgent)) {
  if (!seed) return;
  jitter_.emplace(*seed);
  inner().stall(spoiler_, {});  // fails now if its kernel is missing
}

/// Pinned memory comes from `pages`, in slabs, because a copy cannot cross from one registered range to the
/// next.
device_info checking_backend::info() const {
  device_info checked = inner().info();
  if (traps_pointers_) checked.pinned_page_bytes = 0;
  return checked;
}

void checking_backend::copy_for(const std::string& whom) {
  errand[whom.copy(errand.data(), errand.size() - 1)] = '\0';
}

void checking_backend::before(operation call) {
  if (call == operation::create_stream || call == operation::create_event || call == operation::preload) return;
  faults.count(call);
  if (jitter_) sleep_for(jitter_->for_thread());
}

void checking_backend::delay(stream_id stream) {
  if (!jitter_ || stream == nullptr) return;
  if (const auto time = jitter_->for_stream(stream, clock::now()); time.count() != 0)
    inner().stall(stream, time);
}

void checking_backend::record(event_id event, stream_id stream) {
  forwarding_backend::record(event, stream);
  uses.record(event, stream);
}

void checking_backend::wait(stream_id stream, event_id event) {
  const ordering::event_clock awaited = uses.clock_of(event);
  forwarding_backend::wait(stream, event);
  uses.follow(stream, awaited);
}

bool checking_backend::has_happened(event_id event) {
  const ordering::event_clock asked = uses.clock_of(event);
  if (!forwarding_backend::has_happened(event)) return false;
  uses.observe(asked);
  return true;
}

void checking_backend::drain(stream_id stream) {
  const ordering::event_clock so_far = uses.clock_of(stream);
  forwarding_backend::drain(stream);
  uses.observe(so_far);
}

void* checking_backend::allocate(memory_kind kind, std::size_t bytes) {
  if (kind != memory_kind::pinned || !traps_pointers_) return forwarding_backend::allocate(kind, bytes);
  void* const memory = pages.allocate(bytes);
  if (memory == nullptr) return nullptr;
  scope_exit give_back([&] { pages.release(memory, bytes); });
  if (!pin(memory, bytes)) return nullptr;
  give_back.dismiss();
  return memory;
}

// NOLINTBEGIN(bugprone-exception-escape): these throw only if the heap fails

void checking_backend::release(memory_kind kind, void* memory, std::size_t bytes) noexcept {
  finish_spoiling();
  uses.forget(memory, bytes);
  if (kind != memory_kind::pinned || !traps_pointers_) return inner().release(kind, memory, bytes);
  if (!may_unmap()) return;
  unpin(memory);
  pages.release(memory, bytes);
}

void checking_backend::unmap(memory_kind kind, void* at, std::size_t bytes) noexcept {
  finish_spoiling();
  uses.forget(at, bytes);
  inner().unmap(kind, at, bytes);
}

void checking_backend::note_freed(memory_kind kind, void* memory, std::size_t bytes) noexcept {
  if (halted_.load() || process::exiting()) return;
  const no_cancellation uncancellable;
  uses.free(memory, bytes);
  try {
    if (kind == memory_kind::device) {
      spoil(spoiler_, memory, bytes);
    } else {
      std::memset(memory, pattern, bytes);
    }
  } catch (const failure&) {  // NOLINT(bugprone-empty-catch): the runtime's next call meets the same fault
  }
}

void checking_backend::note_reused(memory_kind kind, void* memory, std::size_t bytes) noexcept {
  if (kind == memory_kind::device) finish_spoiling();
  uses.forget(memory, bytes);
}

void checking_backend::finish_spoiling() noexcept {
  try {
    inner().drain(spoiler_);
  } catch (const failure&) {  // NOLINT(bugprone-empty-catch): likewise
  }
}

void checking_backend::halt() noexcept {
  halted_ = true;
  uses.stop();
  inner().halt();
}

// NOLINTEND(bugprone-exception-escape)

void checking_backend::copy(stream_id stream, void* to, const void* from, std::size_t bytes, side destination) {
  delay(stream);
  forwarding_backend::copy(stream, to, from, bytes, destination);
  note_copy(stream, {to, from, bytes}, copy_towards(destination));
}

void checking_backend::copy_all(stream_id stream, std::span<const copy_order> copies, side destination) {
  delay(stream);
  forwarding_backend::copy_all(stream, copies, destination);
  for (const copy_order& each : copies) note_copy(stream, each, copy_towards(destination));
}

void checking_backend::copy_across(stream_id stream, const copy_order& wanted, std::optional<int> from_device) {
  delay(stream);
  forwarding_backend::copy_across(stream, wanted, from_device);
  note_copy(stream, wanted, "a copy");
}

void checking_backend::note_copy(stream_id stream, const copy_order& made, const char* what) {
  const use_label who = label(what);
  uses.enqueue(stream, {made.from, made.bytes, false, who});
  uses.enqueue(stream, {made.to, made.bytes, true, who});
}

void checking_backend::fill(stream_id stream, void* device_memory, std::uint8_t value, std::size_t bytes) {
  delay(stream);
  forwarding_backend::fill(stream, device_memory, value, bytes);
  uses.enqueue(stream, {device_memory, bytes, true, label("the zeros")});
}

void checking_backend::run(stream_id stream, const body& work) {
  delay(stream);
  forwarding_backend::run(stream, work);
}

}  // namespace tasuki::detail
