#include "memory/free_list.hpp"

#include <cstdint>
#include <iterator>
#include <vector>

namespace tasuki::detail {
namespace {

std::size_t bytes_to_next(const std::byte* address, std::size_t alignment) {
  return (0 - reinterpret_cast<std::uintptr_t>(address)) & (alignment - 1);
}

}  // namespace

void free_list::add(pool_block idle) {
  const auto after = by_address_.find(idle.data + idle.bytes);
  if (after != by_address_.end() && after->second.home == idle.home) idle.bytes += unlist(after).bytes;
  if (auto before = by_address_.lower_bound(idle.data); before != by_address_.begin()) {
    const pool_block& neighbour = (--before)->second;
    if (neighbour.home == idle.home && neighbour.data + neighbour.bytes == idle.data) {
      idle.data = neighbour.data;
      idle.bytes += unlist(before).bytes;
    }
  }
  list(idle);
}

pool_block free_list::take(std::size_t bytes, std::size_t alignment) {
  // The best fit may be too short once it is aligned. The second look is for one that cannot be.
  for (const std::size_t least : {bytes, bytes + alignment - 1}) {
    const auto fit = by_size_.lower_bound({least, nullptr});
    if (fit == by_size_.end()) break;
    const std::size_t skipped = bytes_to_next(fit->second, alignment);
    if (skipped + bytes <= fit->first) return cut(fit->second, skipped, bytes);
  }
  return {};
}

pool_block free_list::take_within(std::size_t bytes, std::size_t unit) {
  for (const std::size_t least : {bytes, 2 * bytes}) {
    const auto fit = by_size_.lower_bound({least, nullptr});
    if (fit == by_size_.end()) break;
    const std::size_t to_border = bytes_to_next(fit->second, unit);
    const std::size_t skipped = to_border < bytes ? to_border : 0;
    if (skipped + bytes <= fit->first) return cut(fit->second, skipped, bytes);
  }
  return {};
}

void free_list::move_whole(std::size_t unit, free_list& to) {
  for (const auto& [bytes, data] : std::vector(by_size_.lower_bound({unit, nullptr}), by_size_.end())) {
    const std::size_t skipped = bytes_to_next(data, unit);
    if (const std::size_t whole = (bytes - skipped) / unit * unit; whole != 0)
      to.add(cut(data, skipped, whole));
  }
}

pool_block free_list::cut(std::byte* from, std::size_t skipped, std::size_t bytes) {
  const pool_block whole = unlist(by_address_.find(from));
  list({whole.data, skipped, whole.home});
  list({whole.data + skipped + bytes, whole.bytes - skipped - bytes, whole.home});
  return {whole.data + skipped, bytes, whole.home};
}

void free_list::list(const pool_block& idle) {
  if (idle.bytes == 0) return;
  if (!spare_by_address_) {
    by_address_.emplace(idle.data, idle);
    by_size_.emplace(idle.bytes, idle.data);
    return;
  }
  spare_by_address_.key() = idle.data;
  spare_by_address_.mapped() = idle;
  spare_by_size_.value() = {idle.bytes, idle.data};
  by_address_.insert(std::move(spare_by_address_));
  by_size_.insert(std::move(spare_by_size_));
}

pool_block free_list::unlist(address_index::iterator idle) {
  const pool_block found = idle->second;
  spare_by_size_ = by_size_.extract({found.bytes, found.data});
  spare_by_address_ = by_address_.extract(idle);
  return found;
}

}  // namespace tasuki::detail
