#include "queue/tracked_buffer.hpp"

#include <utility>

#include "queue/engine.hpp"

namespace tasuki::detail {
namespace {

std::atomic<std::uint64_t> last_buffer_id{0};

}  // namespace

tracked_buffer::tracked_buffer(std::shared_ptr<engine> owner, std::string given_name, placement kind,
                               std::size_t bytes, bool token, std::source_location made_at)
    : runtime(std::move(owner)),
      id(++last_buffer_id),
      name(std::move(given_name)),
      where(made_at),
      is_token(token),
      data(runtime->memory, kind, bytes) {
  runtime->buffers.add(*this, this_thread().number);
}

tracked_buffer::~tracked_buffer() {
  runtime->buffers.remove(*this);
  runtime->spares.forget(data);
}

void tracked_buffer::add_handle() noexcept {
  if (handles_++ == 0) intrusive_ptr_add_ref(this);
}

void tracked_buffer::drop_handle() noexcept {
  if (--handles_ != 0 || process::forked()) return;
  data.set_returning();
  dropped = true;
  intrusive_ptr_release(this);
}

}  // namespace tasuki::detail
