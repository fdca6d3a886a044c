#pragma once

#include <memory>
#include <optional>

#include "backend/checking/fault_plan.hpp"
#include "backend/checking/jitter.hpp"
#include "backend/checking/lease_pages.hpp"
#include "backend/checking/ordering.hpp"
#include "backend/forwarding.hpp"

namespace tasuki::detail {

/// Fills in `check` and `jitter_seed` from the environment. Throws `invalid_argument`.
void settle_checking(options& settings);

/// Checking mode, around either backend. It sees copies, events and the pools for itself; the queue tells it
/// what bodies and leases use.
class checking_backend final : public forwarding_backend {
 public:
  /// Every byte of memory that is freed, or about to be overwritten. As a float it is about -3e16.
  static constexpr std::uint8_t pattern = 0xda;

  checking_backend(std::unique_ptr<backend> checked, std::optional<std::uint64_t> seed);

  [[nodiscard]] device_info info() const override;
  void record(event_id event, stream_id stream) override;
  void wait(stream_id stream, event_id event) override;
  bool has_happened(event_id event) override;
  void drain(stream_id stream) override;
  void* allocate(memory_kind kind, std::size_t bytes) override;
  void release(memory_kind kind, void* memory, std::size_t bytes) noexcept override;
  void unmap(memory_kind kind, void* at, std::size_t bytes) noexcept override;
  void note_reused(memory_kind kind, void* memory, std::size_t bytes) noexcept override;
  void note_freed(memory_kind kind, void* memory, std::size_t bytes) noexcept override;
  void halt() noexcept override;
  void copy(stream_id stream, void* to, const void* from, std::size_t bytes, side destination) override;
  void copy_all(stream_id stream, std::span<const copy_order> copies, side destination) override;
  void copy_across(stream_id stream, const copy_order& wanted, std::optional<int> from_device) override;
  void fill(stream_id stream, void* device_memory, std::uint8_t value, std::size_t bytes) override;
  void run(stream_id stream, const body& work) override;

  /// Enqueues the pattern for memory that a job is about to overwrite.
  void spoil(stream_id stream, void* memory, std::size_t bytes) {
    inner().fill(stream, memory, pattern, bytes);
  }

  /// Says whom the calling thread's next copies are for, so that findings can name them.
  static void copy_for(const std::string& whom);

  ordering uses;
  lease_pages pages{uses};
  fault_plan faults;

 private:
  void before(operation call) override;
  void delay(stream_id stream);
  void note_copy(stream_id stream, const copy_order& made, const char* what);
  void finish_spoiling() noexcept;

  const bool traps_pointers_ = inner().info().pins_in_place;
  std::optional<jitter> jitter_;
  stream_id spoiler_;  // fills freed device memory
  atomic<bool> halted_{false};
};

}  // namespace tasuki::detail
