// Copies that users ask for: to and from ordinary host memory, and ahead of need.

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "memory/transfers.hpp"
#include "runtime/entry.hpp"
#include "runtime/own_bodies.hpp"
#include "sched/calls.hpp"
#include "sched/describe.hpp"

namespace tasuki::detail {
namespace {

constexpr std::size_t max_chunk_bytes = std::size_t{4} << 20;

/// One copy between a buffer and ordinary memory. Where a lease would pin much, it goes in chunks through the
/// two halves of a small buffer, so that the bus works on one while this thread works on the other.
class host_copy {
 public:
  host_copy(const char* name, const call& request, access_mode mode, std::size_t bytes)
      : name_(name),
        request_(request),
        options_(with_one_deadline(request.options)),
        access_{request.accesses.front().buffer, mode},
        bytes_(bytes),
        chunk_(std::clamp<std::size_t>(request.runtime.memory.limit(side::host) / 8, 256, max_chunk_bytes)) {
    check_size(name, request, *access_.buffer, bytes);
  }

  [[nodiscard]] bool goes_in_chunks() const {
    storage& data = access_.buffer->target()->data;
    if (data.staged()) return bytes_ > 2 * chunk_;
    return data.home(side::host).missing() && data.bytes() > 2 * chunk_ &&
           data.bytes() <= request_.runtime.memory.limit(side::device);
  }

  [[nodiscard]] lease_ref take_lease() const {
    lease_ref granted;
    lease({request_.runtime, {&access_, 1}, options_, request_.where, nullptr, name_}, {&granted, 1});
    return granted;
  }

  /// Calls `on_host(part)` for each part, before the part is uploaded or after it has been downloaded.
  struct part {
    std::size_t offset;
    std::size_t bytes;
    std::byte* pinned;
  };
  template <class OnHost>
  void in_chunks(side destination, OnHost on_host) const {
    engine& runtime = request_.runtime;
    const buffer_ref halves(
        runtime.make_buffer({.name = "chunks of a copy", .where = request_.where, .bytes = 2 * chunk_}), 0,
        2 * chunk_);
    const std::array accesses{access_, flat_access{&halves, access_mode::write}};
    call_options options = options_;
    allocate_eagerly(runtime, {runtime, {&accesses[1], 1}, options, request_.where, nullptr, name_});
    options.when_ready = true;  // so that the body waits for the bus alone
    const auto body = [&](stream_slot& on, const view* views) {
      const copy_channel channel = runtime.copies.channel_on(on);
      const auto part_at = [&](std::size_t offset) -> part {
        return {offset, std::min(chunk_, bytes_ - offset),
                static_cast<std::byte*>(views[1].data) + (offset % (2 * chunk_))};
      };
      const bool upload = destination == side::device;
      for (std::size_t offset = 0; offset < bytes_; offset += chunk_) {
        const part next = part_at(offset);
        std::byte* const device = static_cast<std::byte*>(views[0].data) + offset;
        if (upload) on_host(next);
        channel.device.drain(on.stream());
        channel.copy(upload ? device : next.pinned, upload ? next.pinned : device, next.bytes, destination);
        if (!upload && offset != 0) on_host(part_at(offset - chunk_));
      }
      if (upload || bytes_ == 0) return;
      channel.device.drain(on.stream());
      on_host(part_at((bytes_ - 1) / chunk_ * chunk_));
    };
    launch_aside(name_, {runtime, accesses, options, request_.where, nullptr}, this, body).wait(request_.where);
  }

 private:
  const char* name_;
  const call& request_;
  call_options options_;
  flat_access access_;
  std::size_t bytes_;
  std::size_t chunk_;
};

std::span<std::byte> bytes_of(const view& memory) {
  return {static_cast<std::byte*>(memory.data), memory.bytes};
}

}  // namespace

void copy_from_host(const call& request, std::span<const std::byte> from) {
  const host_copy copy("copy_from", request, access_mode::overwrite, from.size());
  if (copy.goes_in_chunks()) {
    copy.in_chunks(side::device, [&](const host_copy::part& each) {
      std::memcpy(each.pinned, &from[each.offset], each.bytes);
    });
  } else {
    std::ranges::copy(from, bytes_of(copy.take_lease().memory()).data());
  }
}

void copy_to_host(const call& request, std::span<std::byte> to) {
  const host_copy copy("copy_to", request, access_mode::read, to.size());
  if (copy.goes_in_chunks()) {
    copy.in_chunks(side::host, [&](const host_copy::part& each) {
      std::memcpy(&to[each.offset], each.pinned, each.bytes);
    });
  } else {
    std::ranges::copy(bytes_of(copy.take_lease().memory()), to.data());
  }
}

job prefetch(const call& request, bool to_device) {
  std::vector<flat_access> reading(request.accesses.begin(), request.accesses.end());
  for (flat_access& each : reading) each.mode = access_mode::read;
  return queue_with(to_device ? submit : on_host,
                    {request.runtime, reading, request.options, request.where, nullptr, "prefetch"},
                    [](stream, const view*) {});
}

}  // namespace tasuki::detail
