#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>

namespace sim {

/// The simulated driver's virtual memory. Addresses are blocks of the schedule's heap, so nothing faults: work
/// declares what it uses, and the table fails the schedule where a GPU would fault. At most one exists at a
/// time.
class page_table {
 public:
  page_table() noexcept { current = this; }
  page_table(const page_table&) = delete;
  page_table& operator=(const page_table&) = delete;
  ~page_table() { current = nullptr; }

  void* reserve(std::size_t bytes, std::size_t page_bytes);
  void unreserve(void* base, std::size_t bytes) noexcept;

  /// Both leave junk there.
  void map(void* at, std::size_t bytes);
  void unmap(void* at, std::size_t bytes) noexcept;

  /// The device skips its remaining work, so pages may go although that names them.
  void halt() noexcept { halted_ = true; }

  /// Those bytes must be mapped for as long as the result lasts. It is null outside the reserved addresses.
  [[nodiscard]] static std::shared_ptr<void> use(const void* first, std::size_t bytes);

 private:
  struct range {
    const std::byte* begin;
    const std::byte* end;
  };
  struct reservation {
    const std::byte* end;
    std::size_t page_bytes;
  };

  [[nodiscard]] const reservation* reservation_of(const std::byte* address) const noexcept;
  [[nodiscard]] bool maps_any(range of) const noexcept;
  [[nodiscard]] bool maps_all(range of) const noexcept;

  static inline page_table* current = nullptr;

  // Both are by their first bytes.
  std::map<const std::byte*, reservation> reserved_;
  std::map<const std::byte*, const std::byte*> mapped_ends_;
  std::list<range> uses_;
  bool halted_ = false;
};

}  // namespace sim
