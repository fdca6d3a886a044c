#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <source_location>
#include <tasuki/detail/buffer_ref.hpp>
#include <utility>

namespace tasuki::detail {

class device_turn;
class task;

/// Where one access's bytes are, on the side that asked for them.
struct view {
  void* data = nullptr;
  std::size_t bytes = 0;
};

/// One access of a granted lease: `host_lease<T>` or `device_lease<T>` without its type.
class TASUKI_EXPORT lease_ref {
 public:
  lease_ref() noexcept = default;
  lease_ref(task& owner, std::uint32_t hold, std::uint32_t use, std::shared_ptr<device_turn> turn) noexcept;
  lease_ref(lease_ref&& other) noexcept { take(other); }
  lease_ref& operator=(lease_ref&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }
  lease_ref(const lease_ref&) = delete;
  lease_ref& operator=(const lease_ref&) = delete;
  ~lease_ref() {
    if (state_.owner != nullptr) end_with_scope();
  }

  [[nodiscard]] bool held() const noexcept { return state_.owner != nullptr; }
  [[nodiscard]] const view& memory() const noexcept { return state_.memory; }

  void release() noexcept {
    if (state_.owner != nullptr) end(nullptr);
  }
  /// Ends a write lease and marks its range as failed.
  void fail(const char* because) noexcept {
    if (state_.owner != nullptr) end(because);
  }
  void detach() noexcept;
  /// Throws if only its own thread can end it.
  void check_may_travel() const;
  /// Says that nobody will use it, so its end marks what it was to overwrite.
  void abandon() const noexcept;

 private:
  struct state {
    task* owner = nullptr;
    view memory;
    buffer_ref buffer;
    std::shared_ptr<device_turn> turn;  // null for the host's
    std::uint32_t hold = 0;
    std::uint32_t use = 0;
    int exceptions_at_start = 0;
    bool cancelled_at_start = false;
    bool detached = false;
  };

  void end_with_scope() noexcept;
  void end(const char* failed_because) noexcept;
  void take(lease_ref& other) noexcept { state_ = std::exchange(other.state_, state()); }

  state state_;
};

/// A lease on one buffer, with no options.
TASUKI_EXPORT lease_ref lease_one(const buffer_ref& buffer, access_mode mode, std::source_location where);

}  // namespace tasuki::detail
