#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <tasuki/buffer.hpp>

namespace tasuki::detail {

/// Which parts of this process's symmetric memory are in use. It is taken from NVSHMEM once, because there an
/// allocation that does not fit ends the process, and freeing is collective. Not thread-safe.
class symmetric_heap {
 public:
  static constexpr std::size_t none = SIZE_MAX;

  explicit symmetric_heap(std::size_t capacity) noexcept : capacity_(capacity) {}

  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }
  [[nodiscard]] std::size_t used() const noexcept;

  /// The first free offset for so many bytes that is not below `from`, or `none`.
  [[nodiscard]] std::size_t find(std::size_t bytes, std::size_t from) const noexcept;
  void add(std::size_t offset, buffer_ref block);

  /// Where a buffer or slice begins, if it is one of these.
  [[nodiscard]] std::optional<std::size_t> offset_of(const buffer_ref& part) const noexcept;

  /// Frees the blocks that the application has dropped and that `is_idle`.
  void reclaim(const std::function<bool(const buffer_ref&)>& is_idle);

 private:
  std::size_t capacity_;
  std::map<std::size_t, buffer_ref> blocks_;
};

}  // namespace tasuki::detail
