#pragma once

#include <memory>
#include <string>
#include <tasuki/shmem.hpp>

#include "shmem/collectives.hpp"
#include "shmem/symmetric_heap.hpp"

namespace tasuki::detail {

/// What a `world` and its windows share. They may outlive it and its runtime, so look at `peers.check_whole`
/// before touching `rt`. Thread-safe.
class membership {
 public:
  /// Collective. `device` says which backend and device `owner` is on.
  membership(runtime& owner, const options& device, std::shared_ptr<fabric> link,
             const shmem::options& settings, const call_site& call);

  /// Collective.
  buffer_ref allocate(std::size_t count, std::size_t element_size, std::string name, const call_site& call);
  /// Collective unless `at_once`. The world counts as broken afterwards.
  void leave(bool at_once) noexcept;

  /// Throws `invalid_argument` for a buffer that is not of this world.
  std::size_t offset_of(const buffer_ref& symmetric, const call_site& call);
  /// Tracks a part of the heap, which must have no work on it.
  buffer<std::byte> adopt(std::size_t offset, std::size_t bytes, std::string name, const call_site& call);
  /// Waits for all earlier uses of the buffer, and holds back later ones.
  lease_ref hold(const buffer_ref& held, access_mode mode, std::chrono::nanoseconds limit,
                 const call_site& call) const;

  runtime& rt;
  collectives peers;

 private:
  std::size_t agree_on_offset(std::size_t bytes, const call_site& call);
  void reclaim(std::chrono::nanoseconds limit, const call_site& call);

  std::byte* base_ = nullptr;
  symmetric_heap heap_;  // guarded by the turn
};

/// Throws `invalid_argument` for an option out of range.
void check_options(const shmem::options& settings, const call_site& call);

}  // namespace tasuki::detail
