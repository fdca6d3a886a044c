#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <utility>

namespace tasuki::detail {

/// Up to `capacity` elements that never move, on the heap only beyond `Inline`. Unlike a `small_vector` it
/// never asks whether to grow, which saves instructions on the path of every launch.
template <class T, std::size_t Inline>
class short_array {
 public:
  explicit short_array(std::size_t capacity)
      : begin_(capacity <= Inline ? inside() : static_cast<T*>(::operator new(capacity * sizeof(T)))),
        end_(begin_) {}
  short_array(const short_array&) = delete;
  short_array& operator=(const short_array&) = delete;
  ~short_array() {
    std::destroy(begin_, end_);
    if (on_heap()) [[unlikely]]
      ::operator delete(begin_);
  }

  /// There must be room, and the constructor must not throw.
  template <class... Arguments>
  T& add(Arguments&&... arguments) noexcept {
    return *std::construct_at(end_++, std::forward<Arguments>(arguments)...);
  }

  [[nodiscard]] std::size_t size() const noexcept { return static_cast<std::size_t>(end_ - begin_); }
  T* begin() noexcept { return begin_; }
  T* end() noexcept { return end_; }
  [[nodiscard]] const T* begin() const noexcept { return begin_; }
  [[nodiscard]] const T* end() const noexcept { return end_; }
  T& front() noexcept { return *begin_; }
  T& operator[](std::size_t index) noexcept { return begin_[index]; }

 private:
  [[nodiscard]] bool on_heap() const noexcept { return static_cast<const void*>(begin_) != storage_; }
  T* inside() noexcept { return reinterpret_cast<T*>(storage_); }

  T* begin_;
  T* end_;
  alignas(T) std::byte storage_[Inline * sizeof(T)];  // NOLINT(*-avoid-c-arrays)
};

}  // namespace tasuki::detail
