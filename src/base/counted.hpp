#pragma once

#include <atomic>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <cstdint>

#include "base/process.hpp"

namespace tasuki::detail {

/// A reference count for `boost::intrusive_ptr`. In a forked child the last reference destroys nothing.
class counted {
 public:
  counted() = default;
  counted(const counted&) = delete;
  counted& operator=(const counted&) = delete;

  /// The first reference to a new object, with no locked instruction. The caller answers for any further ones.
  template <class T>
  static boost::intrusive_ptr<T> adopt(T* made, std::uint32_t references = 1) noexcept {
    made->references_.store(references, std::memory_order_relaxed);  // no other thread knows of it yet
    return {made, false};
  }

  /// Many references with one locked instruction.
  void retain(std::uint32_t count) const noexcept { references_ += count; }
  void release(std::uint32_t count) const noexcept {
    if (references_.fetch_sub(count) == count && !process::forked()) delete this;
  }

  /// Whether the caller's reference is the only one. That lasts only if no registry lists the object.
  [[nodiscard]] bool unique() const noexcept { return references_.load() == 1; }

  /// Drops a reference that is `unique`, with no locked instruction.
  template <class T>
  [[gnu::noinline]] static void destroy_unique(boost::intrusive_ptr<T> last) noexcept {
    delete static_cast<const counted*>(last.detach());
  }

  /// For a registry that lists objects without owning them: fails if the destructor has begun.
  [[nodiscard]] bool try_retain() const noexcept {
    std::uint32_t seen = references_.load();
    while (seen != 0 && !references_.compare_exchange_weak(seen, seen + 1)) {
    }
    return seen != 0;
  }

  friend void intrusive_ptr_add_ref(const counted* object) noexcept { object->retain(1); }
  friend void intrusive_ptr_release(const counted* object) noexcept { object->release(1); }

 protected:
  virtual ~counted() = default;

 private:
  mutable std::atomic<std::uint32_t> references_{0};
};

}  // namespace tasuki::detail
