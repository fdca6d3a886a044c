#include "memory/tracked_buffer.hpp"

#include <utility>

#include "base/text.hpp"

namespace tasuki::detail {
namespace {

struct buffer_ids {
  atomic<std::uint64_t> last{0};
};

}  // namespace

tracked_buffer::tracked_buffer(std::shared_ptr<buffer_owner> runtime, heap& memory,
                               buffer_description described)
    : owner(std::move(runtime)),
      id(++immortal<buffer_ids>().last),
      name(std::move(described.name)),
      where(described.where),
      is_token(described.is_token),
      is_foreign(described.foreign != nullptr),
      data(memory, described.kind, described.bytes, described.foreign) {}

void tracked_buffer::add_handle() noexcept {
  if (handles_++ == 0) intrusive_ptr_add_ref(this);
}

void tracked_buffer::after_last_handle() noexcept {
  if (process::forked()) return;
  data.set_returning();
  dropped = true;
  intrusive_ptr_release(this);
}

std::string describe(const tracked_buffer& buffer) {
  const std::string kind = buffer.is_token ? "token " : "buffer ";
  if (!buffer.name.empty()) return kind + quote(buffer.name);
  return kind + '#' + std::to_string(buffer.id) +
         (buffer.where.line() == 0 ? "" : " (made" + at(buffer.where) + ')');
}

}  // namespace tasuki::detail
