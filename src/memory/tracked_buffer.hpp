#pragma once

#include <cstdint>
#include <memory>
#include <source_location>
#include <string>
#include <tasuki/detail/unique_function.hpp>

#include "memory/storage.hpp"
#include "order/resource.hpp"
#include "sync/registry.hpp"

namespace tasuki::detail {

class tracked_buffer;

/// The runtime, as its buffers see it.
class buffer_owner {
 public:
  /// From the buffer's destructor, on any thread.
  virtual void buffer_ended(tracked_buffer& ended) noexcept = 0;

 protected:
  ~buffer_owner() = default;
};

struct buffer_description {
  std::string name;
  std::source_location where;
  placement kind = placement::mapped;
  std::size_t bytes = 0;
  bool is_token = false;
  std::byte* foreign = nullptr;  ///< Other code's memory, which holds the contents.
};

/// What the handles of a buffer or token share. Jobs and copies keep it by reference count; handles and leases
/// keep it through `add_handle`, so that the runtime knows which memory is on its way back.
class tracked_buffer final : public counted, public registered {
 public:
  /// The owner keeps the heap.
  tracked_buffer(std::shared_ptr<buffer_owner> runtime, heap& memory, buffer_description described);

  void add_handle() noexcept;
  /// The same for a caller that has one.
  void copy_handle() noexcept { ++handles_; }
  void drop_handle() noexcept {
    if (--handles_ == 0) [[unlikely]]
      after_last_handle();
  }
  [[nodiscard]] std::uint32_t handles() const noexcept { return handles_.load(); }

  const std::shared_ptr<buffer_owner> owner;  // first, because the memory must go before the pools
  const std::uint64_t id;                     ///< Buffers are locked in this order.
  const std::string name;
  const std::source_location where;
  const bool is_token;
  const bool is_foreign;
  bool device_only = false;
  atomic<bool> dropped{false};

  resource order;
  storage data;
  unique_function<> on_release;  ///< For adopted memory.
  mutex adopted_again;           ///< Held by whoever asks whether its adopted memory is free.

 private:
  ~tracked_buffer() override { owner->buffer_ended(*this); }

  void after_last_handle() noexcept;

  atomic<std::uint32_t> handles_{0};  // together they hold one reference
};

using buffer_ptr = boost::intrusive_ptr<tracked_buffer>;

/// `buffer "out"`, or for one with no name `buffer #3 (made at main.cpp:12)`.
std::string describe(const tracked_buffer& buffer);

/// A claim on one buffer, with what it keeps alive there. Its owner changes these members under a lock, which
/// other threads take to read them.
struct buffer_claim : claim {
  explicit buffer_claim(buffer_ptr on) noexcept : buffer(std::move(on)) { target = &buffer->order; }

  buffer_ptr buffer;           ///< Null once let go.
  staging_ptr staging;         ///< For the host's turn on a `device` buffer.
  failure_ptr lease_failure;   ///< For whichever of its leases ends last.
  std::uint32_t leases = 0;    ///< Handles that the user has.
  std::uint32_t attached = 0;  ///< Those of them that are not detached.
};

}  // namespace tasuki::detail
