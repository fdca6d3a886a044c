#include <tasuki/batch.hpp>

#include "batch/batcher.hpp"
#include "runtime/entry.hpp"
#include "sync/stripes.hpp"

namespace tasuki::detail {

void batch_view::fail(std::size_t index, std::exception_ptr cause) {
  if (index >= size) {
    throw error(errc::invalid_argument, concat("batch::fail was given job ", index, " of a batch of ", size));
  }
  if (!cause) throw error(errc::invalid_argument, "batch::fail was given a null exception");
  failed.emplace_back(index, std::move(cause));
}

kind_handle make_batcher(runtime& rt, batch_function function, const batch_options& settings,
                         std::source_location where) {
  return perform("batch_kind", where, [&] {
    internals::of(rt)->check_open();
    check_range("batch_options::max_size", settings.max_size, 1, 65'536);
    if (settings.max_delay.count() < 0 || settings.max_delay > std::chrono::hours(1)) {
      throw failure(errc::invalid_argument, "batch_options::max_delay must be from 0 to an hour");
    }
    return std::make_shared<const shares<batcher>>(
        share_with_clean_up(new batcher(internals::of(rt), std::move(function), settings, where)));
  });
}

std::shared_ptr<batcher> share_of(const kind_handle& kind) noexcept { return kind ? kind->take() : nullptr; }

}  // namespace tasuki::detail
