#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <cstdint>

#include "sync/process.hpp"

namespace tasuki::detail {

/// A reference count for `boost::intrusive_ptr`. In a forked child the last reference destroys nothing.
class counted {
 public:
  counted() = default;
  counted(const counted&) = delete;
  counted& operator=(const counted&) = delete;

  /// The first reference to a new object, with no locked instruction.
  template <class T>
  static boost::intrusive_ptr<T> adopt(T* made) noexcept {
    made->references_.store(1, std::memory_order_relaxed);  // no other thread knows of it yet
    return {made, false};
  }

  /// Whether the caller's reference is the only one. That lasts only if no registry lists the object.
  [[nodiscard]] bool unique() const noexcept { return references_.load() == 1; }

  /// For a registry that lists objects without owning them: fails if the destructor has begun.
  [[nodiscard]] bool try_retain() const noexcept {
    std::uint32_t seen = references_.load();
    while (seen != 0 && !references_.compare_exchange_weak(seen, seen + 1)) {
    }
    return seen != 0;
  }

  friend void intrusive_ptr_add_ref(const counted* object) noexcept { ++object->references_; }
  friend void intrusive_ptr_release(const counted* object) noexcept {
    if (--object->references_ == 0 && !process::forked()) delete object;
  }

 protected:
  virtual ~counted() = default;

 private:
  mutable atomic<std::uint32_t> references_{0};
};

}  // namespace tasuki::detail
