#include <tasuki/buffer.hpp>

#include "runtime/engine.hpp"
#include "runtime/entry.hpp"
#include "sched/describe.hpp"

namespace tasuki::detail {
namespace {

tracked_buffer& checked(tracked_buffer* target) {
  if (target == nullptr) throw failure(errc::invalid_argument, "the buffer is an empty handle");
  return *target;
}

}  // namespace

buffer_ref::buffer_ref(tracked_buffer* target, std::size_t offset, std::size_t bytes) noexcept
    : target_(target), offset_(offset), bytes_(bytes) {
  if (target_ != nullptr) target_->add_handle();
}

[[gnu::hot]] void buffer_ref::share(tracked_buffer& target) noexcept { target.copy_handle(); }

[[gnu::hot]] void buffer_ref::drop(tracked_buffer& target) noexcept { target.drop_handle(); }

std::string_view buffer_ref::name() const noexcept {
  return target_ == nullptr ? std::string_view() : target_->name;
}

buffer_ref buffer_ref::slice(std::size_t offset, std::size_t count, std::size_t element_size,
                             std::source_location where) const {
  return perform("slice", where, [&] {
    const tracked_buffer& whole = checked(target_);
    const std::size_t size = bytes_ / element_size;
    if (offset > size || count > size - offset) {
      throw failure(errc::invalid_argument,
                    concat(count, " elements from offset ", offset, " are out of range for the ", size, " of ",
                           describe(whole)));
    }
    return buffer_ref(target_, offset_ + (offset * element_size), count * element_size);
  });
}

void buffer_ref::check_fit(std::size_t element_size, std::size_t alignment, std::source_location where) const {
  perform("as", where, [&] {
    tracked_buffer& whole = checked(target_);
    if (bytes_ % element_size != 0) {
      throw failure(errc::invalid_argument, concat(bytes_, " bytes of ", describe(whole),
                                                   " are no whole number of elements of size ", element_size));
    }
    // Only adopted memory can be less aligned than any element needs.
    const std::byte* const base = whole.is_foreign ? whole.data.home(side::device).data() : nullptr;
    if ((reinterpret_cast<std::uintptr_t>(base) + offset_) % alignment != 0) {
      throw failure(errc::invalid_argument, concat("the address of byte ", offset_, " of ", describe(whole),
                                                   " is not aligned to ", alignment, " bytes"));
    }
  });
}

void buffer_ref::clear_error(std::source_location where) const {
  perform("clear_error", where, [&] {
    engine::of(checked(target_)).check_open();
    if (bytes_ != 0) target_->order.clear_failures({offset_, offset_ + bytes_});
  });
}

bool buffer_ref::is_last_handle() const noexcept { return target_->handles() == 1; }

buffer_ref buffer_ref::alias(std::string_view name, std::source_location where) const {
  std::byte* const base = target_->data.home(side::device).data();
  tracked_buffer* const made =
      engine::of(*target_).make_buffer({.name = std::string(name),
                                        .where = where,
                                        .kind = placement::device,
                                        .bytes = bytes_,
                                        .foreign = base != nullptr ? base + offset_ : nullptr});
  made->device_only = true;
  return {made, 0, bytes_};
}

}  // namespace tasuki::detail
