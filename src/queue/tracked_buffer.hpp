#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <source_location>
#include <string>
#include <tasuki/detail/unique_function.hpp>

#include "base/registry.hpp"
#include "memory/storage.hpp"
#include "order/resource.hpp"

namespace tasuki::detail {

class engine;

/// What the handles of a buffer or token share. Jobs and copies keep it by reference count; handles and leases
/// keep it through `add_handle`, so that the runtime knows which memory is on its way back.
class tracked_buffer final : public counted, public registered {
 public:
  tracked_buffer(std::shared_ptr<engine> owner, std::string given_name, placement kind, std::size_t bytes,
                 bool token, std::source_location made_at, std::byte* foreign = nullptr);

  void add_handle() noexcept;
  /// The same for a caller that has one.
  void copy_handle() noexcept { ++handles_; }
  void drop_handle() noexcept {
    if (--handles_ == 0) [[unlikely]]
      after_last_handle();
  }
  [[nodiscard]] std::uint32_t handles() const noexcept { return handles_.load(); }

  /// Counts a reference with no locked instruction, from a stock that the last handle gives back. The caller
  /// has a handle, and the lock of `order`.
  boost::intrusive_ptr<tracked_buffer> retain_from_stock() noexcept {
    constexpr std::uint32_t refill = 256;
    std::uint32_t left = stock_.load();
    if (left == 0) [[unlikely]]
      retain(left = refill);
    stock_.store(left - 1, std::memory_order_relaxed);  // ordered by that lock, and by dropping the handle
    return {this, false};
  }

  const std::shared_ptr<engine> runtime;  // first, because the memory must go before the pools
  const std::uint64_t id;
  const std::string name;
  const std::source_location where;
  const bool is_token;
  const bool is_foreign;
  bool device_only = false;
  std::atomic<bool> dropped{false};
  resource order;
  storage data;
  unique_function<> on_release;  ///< For adopted memory.
  std::mutex adopted_again;      ///< Held by whoever asks whether its adopted memory is free.

 private:
  ~tracked_buffer() override;

  void after_last_handle() noexcept;

  std::atomic<std::uint32_t> handles_{0};  // together they hold one reference
  std::atomic<std::uint32_t> stock_{0};
};

/// The bytes of a buffer that is to be made or adopted. Throws `failure` if there can be no such buffer.
std::size_t checked_size(const engine& runtime, std::size_t count, std::size_t element_size,
                         const std::string& name, placement kind);

using buffer_ptr = boost::intrusive_ptr<tracked_buffer>;

}  // namespace tasuki::detail
