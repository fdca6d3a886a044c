#pragma once

#include <cstddef>
#include <cstdint>
#include <source_location>
#include <string_view>
#include <tasuki/detail/config.hpp>
#include <utility>

namespace tasuki {
class job;
}

namespace tasuki::detail {

class tracked_buffer;

enum class access_mode : std::uint8_t { read, write, overwrite };

/// A counted reference to a range of a buffer's bytes: `buffer<T>` and `token` without their types.
class TASUKI_EXPORT buffer_ref {
 public:
  buffer_ref() noexcept = default;
  buffer_ref(tracked_buffer* target, std::size_t offset, std::size_t bytes) noexcept;
  buffer_ref(const buffer_ref& other) noexcept
      : target_(other.target_), offset_(other.offset_), bytes_(other.bytes_) {
    if (target_ != nullptr) share(*target_);
  }
  buffer_ref(buffer_ref&& other) noexcept { swap(other); }
  buffer_ref& operator=(buffer_ref other) noexcept {
    swap(other);
    return *this;
  }
  ~buffer_ref() {
    if (target_ != nullptr) drop(*target_);
  }

  [[nodiscard]] tracked_buffer* target() const noexcept { return target_; }
  [[nodiscard]] std::size_t offset() const noexcept { return offset_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  [[nodiscard]] std::string_view name() const noexcept;

  [[nodiscard]] buffer_ref slice(std::size_t offset, std::size_t count, std::size_t element_size,
                                 std::source_location where) const;
  /// Throws unless the range can be taken for such elements.
  void check_fit(std::size_t element_size, std::size_t alignment, std::source_location where) const;
  void clear_error(std::source_location where) const;

  /// Whether no other handle or lease exists. Jobs may still use the buffer.
  [[nodiscard]] bool is_last_handle() const noexcept;
  /// A second buffer on this range of a `device` buffer, for kernels alone. The caller keeps the two apart.
  [[nodiscard]] buffer_ref alias(std::string_view name, std::source_location where) const;

 private:
  // Static, so that no handle's address escapes and the compiler can leave out a call's moves.
  static void share(tracked_buffer& target) noexcept;
  static void drop(tracked_buffer& target) noexcept;

  void swap(buffer_ref& other) noexcept {
    std::swap(target_, other.target_);
    std::swap(offset_, other.offset_);
    std::swap(bytes_, other.bytes_);
  }

  tracked_buffer* target_ = nullptr;
  std::size_t offset_ = 0;
  std::size_t bytes_ = 0;
};

/// The door through which the library reaches the private parts of its public classes.
struct internals {
  template <class T, class... Arguments>
  static T make(Arguments&&... arguments) {
    return T(std::forward<Arguments>(arguments)...);
  }

  template <class T>
  static const auto& of(const T& handle) noexcept {
    return handle.state_;
  }

  /// As `job::then`, for a callback that may have nobody left to tell, and so does not count as reading the
  /// error.
  template <class F>
  static void when_ended(const job& watched, F f);
};

}  // namespace tasuki::detail
