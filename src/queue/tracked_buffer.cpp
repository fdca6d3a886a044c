#include "queue/tracked_buffer.hpp"

#include <utility>

#include "base/text.hpp"
#include "queue/adoptions.hpp"
#include "queue/engine.hpp"
#include "queue/workers.hpp"

namespace tasuki::detail {
namespace {

std::atomic<std::uint64_t> last_buffer_id{0};

}  // namespace

std::size_t checked_size(const engine& runtime, std::size_t count, std::size_t element_size,
                         const std::string& name, placement kind) {
  const auto subject = [&] {
    return concat("buffer", name.empty() ? "" : ' ' + quote(name), " (", count, " elements of size ",
                  element_size, ")");
  };
  if (kind > placement::managed) throw failure(errc::invalid_argument, subject() + " has no valid placement");
  if (count > SIZE_MAX / element_size)
    throw failure(errc::invalid_argument, "the size of " + subject() + " overflows");
  if (kind == placement::managed && !runtime.info.concurrent_managed_access) {
    throw failure(errc::unsupported, subject() +
                                         " cannot be managed: this device lacks concurrent managed access, so "
                                         "a lease would fault whenever any kernel runs");
  }
  return count * element_size;
}

tracked_buffer::tracked_buffer(std::shared_ptr<engine> owner, std::string given_name, placement kind,
                               std::size_t bytes, bool token, std::source_location made_at, std::byte* foreign)
    : runtime(std::move(owner)),
      id(++last_buffer_id),
      name(std::move(given_name)),
      where(made_at),
      is_token(token),
      is_foreign(foreign != nullptr),
      data(runtime->memory, kind, bytes, foreign) {
  runtime->buffers.add(*this, this_thread().number);
}

tracked_buffer::~tracked_buffer() {
  if (is_foreign) adoptions::remove(*this);
  runtime->buffers.remove(*this);
  runtime->spares.forget(data);
  if (on_release) clean_up(runtime, std::move(on_release));
}

void tracked_buffer::add_handle() noexcept {
  if (handles_++ == 0) intrusive_ptr_add_ref(this);
}

[[gnu::noinline]] void tracked_buffer::after_last_handle() noexcept {
  if (process::forked()) return;
  data.set_returning();
  dropped = true;
  release(stock_.exchange(0) + 1);  // a `lease_then` may yet make a handle, but none that can launch
}

}  // namespace tasuki::detail
