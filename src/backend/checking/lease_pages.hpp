#pragma once

#include <cstddef>
#include <map>

#include "backend/checking/ordering.hpp"

namespace tasuki::detail {

/// Traps pointers that are used outside their lease. Thread-safe.
///
/// Pinned memory lives in a file. The device and the library use one mapping of it, and each lease gets
/// another, at an address of its own, which is read-only for a read and loses all access when the lease ends.
/// So a stale pointer traps even while another lease is held, and its address tells which lease it came from.
class lease_pages {
 public:
  /// Installs the process's SIGSEGV handler, which passes other faults on to the one before it.
  explicit lease_pages(ordering& users);
  lease_pages(const lease_pages&) = delete;
  lease_pages& operator=(const lease_pages&) = delete;
  ~lease_pages();

  /// Null if the system refuses.
  void* allocate(std::size_t bytes);
  void release(void* memory, std::size_t bytes) noexcept;

  /// Does nothing for memory from elsewhere, or if the process is out of mappings. `elsewhere` is the buffer's
  /// device copy, if it has one, where jobs would be using the data.
  void open(const void* key, const memory_use& lease, const void* elsewhere);
  /// The lease's own address for memory that was opened under this key.
  void* translate(const void* key, void* memory);
  void close(const void* key);

 private:
  struct slab {
    std::size_t bytes;
    std::size_t offset;
  };
  struct open_view {
    const std::byte* memory;
    std::size_t bytes;
    std::byte* alias;
  };

  ordering& users_;
  int file_;
  mutex guard_;
  std::size_t file_bytes_ = 0;
  std::map<const std::byte*, slab> slabs_;
  std::multimap<const void*, open_view> open_;
};

}  // namespace tasuki::detail
