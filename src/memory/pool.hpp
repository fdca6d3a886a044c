#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <set>
#include <utility>

#include "backend/backend.hpp"
#include "sync/locks.hpp"

namespace tasuki::detail {

/// Cuts one kind of memory out of slabs that it takes from the backend and keeps, because asking the driver is
/// slow and giving back stalls the device. Best fit; neighbours merge when freed. Thread-safe, and its lock is
/// never held across a driver call.
class pool {
 private:
  /// Small blocks stay out of large slabs, so that one of them cannot keep a gigabyte from being trimmed. The
  /// reserve serves both.
  enum class tier : std::uint8_t { small, large, reserve };
  struct slab {
    std::byte* base;
    std::size_t bytes;
    tier serves;
  };

 public:
  struct block {
    std::byte* data = nullptr;
    std::size_t bytes = 0;
    const slab* home = nullptr;
  };

  /// Idle slabs are given back before the pool grows past `soft_limit`.
  pool(backend& device, memory_kind kind, std::size_t soft_limit) noexcept;
  pool(const pool&) = delete;
  pool& operator=(const pool&) = delete;
  ~pool();

  /// What a request for `bytes` really takes.
  [[nodiscard]] std::size_t rounded(std::size_t bytes) const noexcept {
    return (bytes + granule_ - 1) / granule_ * granule_;
  }

  /// `bytes` must be rounded and not zero. The block is null if the backend has no more.
  block allocate(std::size_t bytes);
  void free(const block& freed);

  bool reserve(std::size_t bytes);

  /// Gives back slabs that are wholly idle, until `wanted` bytes are gone. Returns the bytes.
  std::size_t trim(std::size_t wanted = SIZE_MAX);

  [[nodiscard]] std::size_t pooled() const noexcept { return pooled_.load(); }

 private:
  using size_index = std::set<std::pair<std::size_t, std::byte*>>;
  using address_index = std::map<std::byte*, block>;

  block find_or_grow(std::size_t bytes);
  block take(tier from, std::size_t bytes);
  block grow(tier serves, std::size_t slab_bytes, std::size_t bytes);
  block split(block whole, std::size_t bytes);
  void list(const block& idle);
  block unlist(address_index::iterator idle);
  size_index& sizes(tier of) { return by_size_[static_cast<std::size_t>(of)]; }

  backend& device_;
  memory_kind kind_;
  std::size_t granule_;
  std::size_t soft_limit_;
  atomic<std::size_t> pooled_{0};
  mutex guard_;
  std::list<slab> slabs_;
  address_index by_address_;  // the idle blocks
  std::array<size_index, 3> by_size_;
};

}  // namespace tasuki::detail
