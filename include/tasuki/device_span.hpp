#pragma once

#include <cstddef>
#include <cstdint>
#include <tasuki/detail/config.hpp>
#include <type_traits>

/// Marks a function or lambda that runs on either backend.
#ifdef __CUDACC__
#define TASUKI_HOST_DEVICE __host__ __device__
// nvcc only warns when such a function calls one of the host's, and leaves that code out of the kernel.
// `#pragma nv_diag_default 20011, 20014` makes it a warning again.
#pragma nv_diag_error 20011, 20014
#else
#define TASUKI_HOST_DEVICE
#endif

namespace tasuki {

/// A buffer's elements as the device sees them. Pass it by value to the work that the body enqueues; the body
/// itself runs on the host and must not dereference it. The CPU backend does not catch that. It owns nothing
/// and checks no bounds.
template <class T>
class device_span {
 public:
  using element_type = T;
  using value_type = std::remove_cv_t<T>;

  constexpr device_span() noexcept = default;
  TASUKI_HOST_DEVICE constexpr device_span(T* data, std::size_t size) noexcept : data_(data), size_(size) {}

  template <class U>
    requires std::is_same_v<const U, T>
  TASUKI_HOST_DEVICE constexpr device_span(device_span<U> other) noexcept
      : data_(other.data()), size_(other.size()) {}

  [[nodiscard]] TASUKI_HOST_DEVICE constexpr T* data() const noexcept { return data_; }
  [[nodiscard]] TASUKI_HOST_DEVICE constexpr std::size_t size() const noexcept { return size_; }
  [[nodiscard]] TASUKI_HOST_DEVICE constexpr std::size_t size_bytes() const noexcept {
    return size_ * sizeof(T);
  }
  [[nodiscard]] TASUKI_HOST_DEVICE constexpr bool empty() const noexcept { return size_ == 0; }
  TASUKI_HOST_DEVICE constexpr T& operator[](std::size_t index) const noexcept { return data_[index]; }

  /// `count` elements from `offset`. By default, and for `std::dynamic_extent`, all from there on.
  [[nodiscard]] TASUKI_HOST_DEVICE constexpr device_span subspan(std::size_t offset,
                                                                 std::size_t count = SIZE_MAX) const noexcept {
    return {data_ + offset, count == SIZE_MAX ? size_ - offset : count};
  }

 private:
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace tasuki
