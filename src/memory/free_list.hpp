#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <utility>

namespace tasuki::detail {

/// Some bytes of a pool.
struct pool_block {
  std::byte* data = nullptr;
  std::size_t bytes = 0;
  void* home = nullptr;  ///< The pool's name for the driver's range that they are in.
};

/// Unused addresses. It takes the best fit, and merges neighbours that have one home. Not thread-safe.
class free_list {
 public:
  void add(pool_block idle);

  /// Null if none is large enough. The address is a multiple of `alignment`, which is a power of two.
  pool_block take(std::size_t bytes, std::size_t alignment = 1);

  /// Null if it finds none that crosses no multiple of `unit`.
  pool_block take_within(std::size_t bytes, std::size_t unit);

  /// Takes out the whole entry that begins there.
  void remove(std::byte* first) { unlist(by_address_.find(first)); }

  [[nodiscard]] std::size_t largest() const noexcept { return by_size_.empty() ? 0 : by_size_.rbegin()->first; }

  /// Moves every aligned run of `unit` bytes to the other list.
  void move_whole(std::size_t unit, free_list& to);

 private:
  using address_index = std::map<std::byte*, pool_block>;
  using size_index = std::set<std::pair<std::size_t, std::byte*>>;

  void list(const pool_block& idle);
  pool_block unlist(address_index::iterator idle);
  pool_block cut(std::byte* from, std::size_t skipped, std::size_t bytes);

  address_index by_address_;
  size_index by_size_;
  // Nearly every change takes one entry out and puts another in.
  address_index::node_type spare_by_address_;
  size_index::node_type spare_by_size_;
};

}  // namespace tasuki::detail
