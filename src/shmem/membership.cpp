#include "shmem/membership.hpp"

#include <algorithm>
#include <utility>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "sync/process.hpp"

namespace tasuki::detail {

void check_options(const shmem::options& settings, const call_site& call) {
  if (settings.heap_bytes == 0) throw call.failure(errc::invalid_argument, "shmem::options::heap_bytes is 0");
  if (settings.timeout.count() <= 0)
    throw call.failure(errc::invalid_argument, "shmem::options::timeout must be above 0");
}

namespace {

/// Throws `invalid_argument` unless every process's `first` is the same.
void check_same(const std::vector<note>& notes, const char* what, const call_site& call) {
  for (std::size_t rank = 1; rank != notes.size(); ++rank) {
    if (notes[rank].first == notes[0].first) continue;
    throw call.failure(errc::invalid_argument, concat(what, " is ", notes[0].first, " in process 0, but ",
                                                      notes[rank].first, " in process ", rank));
  }
}

}  // namespace

membership::membership(runtime& owner, const options& device, std::shared_ptr<fabric> link,
                       const shmem::options& settings, const call_site& call)
    : rt(owner), peers(std::move(link), device, saturate(settings.timeout), call), heap_(settings.heap_bytes) {
  scope_exit undo([&] { leave(false); });  // all fail alike, or else the world is broken already
  std::vector<note> notes = peers.exchange(call, collective::join, settings.heap_bytes, peers.self().gpu);
  check_same(notes, "shmem::options::heap_bytes", call);

  const auto sharers = static_cast<std::size_t>(std::ranges::count(notes, peers.self().gpu, &note::second));
  const auto largest = std::make_shared<std::size_t>();
  peers.on_fabric(call, [=](fabric& started) { *largest = started.largest_heap(sharers); });
  notes = peers.exchange(call, collective::join, *largest);
  if (const auto least = std::ranges::min_element(notes, {}, &note::first);
      least->first < settings.heap_bytes) {
    throw call.failure(errc::out_of_memory,
                       concat("the heap needs ", settings.heap_bytes, " bytes, but process ",
                              least - notes.begin(), " has room for ", least->first));
  }

  notes = peers.exchange(call, collective::join, carries_atomics(peers.find_routes(call)) ? 1 : 0);
  if (const auto cut_off = std::ranges::find(notes, 0U, &note::first); cut_off != notes.end()) {
    throw call.failure(errc::unsupported,
                       concat("the atomics of process ", cut_off - notes.begin(),
                              " cannot reach every GPU: that needs NVLink, or else InfiniBand or UCX in "
                              "NVSHMEM_REMOTE_TRANSPORT"));
  }

  const auto base = std::make_shared<std::byte*>();
  peers.on_fabric(call,
                  [base, bytes = settings.heap_bytes](fabric& started) { *base = started.make_heap(bytes); });
  base_ = *base;
  undo.dismiss();
}

lease_ref membership::hold(const buffer_ref& held, access_mode mode, std::chrono::nanoseconds limit,
                           const call_site& call) const {
  const flat_access whole{&held, mode};
  call_options settings;
  settings.timeout = limit;
  settings.in_place = true;
  lease_ref granted;
  lease({*internals::of(rt), {&whole, 1}, settings, call.where, nullptr, call.name}, {&granted, 1});
  return granted;
}

buffer<std::byte> membership::adopt(std::size_t offset, std::size_t bytes, std::string name,
                                    const call_site& call) {
  return rt.adopt(base_ + offset, bytes, peers.self().idle_stream, {.name = std::move(name)}, call.where);
}

std::size_t membership::offset_of(const buffer_ref& symmetric, const call_site& call) {
  const auto turn = peers.take_turn(call);
  if (const auto offset = heap_.offset_of(symmetric)) return *offset;
  throw call.failure(errc::invalid_argument, "the buffer is not from this world's make_buffer");
}

void membership::reclaim(std::chrono::nanoseconds limit, const call_site& call) {
  heap_.reclaim([&](const buffer_ref& dropped) {
    try {
      hold(dropped, access_mode::overwrite, limit, call);
      return true;
    } catch (const error& why) {
      if (why.code() != errc::shut_down) return false;
      rt.shutdown(call.where);  // which waits for the jobs instead
      return true;
    }
  });
}

/// Processes drop their buffers at different times, so each raises the offset until it suits all.
std::size_t membership::agree_on_offset(std::size_t bytes, const call_site& call) {
  for (std::size_t from = 0;;) {
    const std::vector<note> notes =
        peers.exchange(call, collective::make_buffer, bytes, heap_.find(bytes, from));
    check_same(notes, "the size in bytes", call);
    const auto [lowest, highest] = std::ranges::minmax(notes, {}, &note::second);
    from = highest.second;
    if (from == lowest.second || from == symmetric_heap::none) return from;
  }
}

buffer_ref membership::allocate(std::size_t count, std::size_t element_size, std::string name,
                                const call_site& call) {
  const bool overflows = count > SIZE_MAX / element_size;
  const std::size_t bytes = overflows ? SIZE_MAX : count * element_size;
  const auto turn = peers.take_turn(call);
  reclaim({}, call);
  std::size_t offset = agree_on_offset(bytes, call);
  if (overflows) {
    throw call.failure(errc::invalid_argument,
                       concat("the size of ", count, " elements of size ", element_size, " overflows"));
  }
  if (offset == symmetric_heap::none && bytes <= heap_.capacity()) {
    scope_exit cancelled([&] { peers.quit(); });
    reclaim(peers.timeout / 2, call);  // the others are waiting meanwhile
    cancelled.dismiss();
    offset = agree_on_offset(bytes, call);
  }
  if (offset == symmetric_heap::none) {
    throw call.failure(errc::out_of_memory,
                       concat("not every process has ", bytes, " bytes free at one place; here ", heap_.used(),
                              " of shmem::options::heap_bytes, ", heap_.capacity(), ", are in use"));
  }

  buffer<std::byte> made;
  try {
    made = adopt(offset, bytes, std::move(name), call);
    heap_.add(offset, internals::of(made));
    rt.with(overwrites(made)).launch([&](stream on, auto memory) { peers.link->zero(on, memory); }, call.where);
  } catch (const error&) {
    peers.exchange(call, collective::make_buffer, bytes, failed_here);
    throw;
  } catch (...) {
    peers.quit();  // a thread that is being cancelled must not wait for them
    throw;
  }
  check_none_failed(peers.exchange(call, collective::make_buffer, bytes), "making it", call);
  return internals::of(made);
}

void membership::leave(bool at_once) noexcept {
  const no_cancellation uncancellable;
  const scope_exit gone([&] { peers.quit(); });
  if (at_once) return;
  try {
    const call_site call{"the world's destructor", std::source_location::current()};
    const auto turn = peers.take_turn(call);
    reclaim(peers.timeout / 2, call);
    const std::vector<note> notes = peers.exchange(call, collective::leave, heap_.used());
    // Stopping would free memory that a buffer still uses.
    if (std::ranges::max(notes, {}, &note::first).first != 0) return peers.dissolve();
    // Stopping waits for everybody, so make sure that nobody's time ran out just as the last one came.
    peers.exchange(call, collective::leave);
    peers.dissolve();
    peers.on_fabric(call, [](fabric& started) { started.stop(); });
  } catch (...) {  // NOLINT(bugprone-empty-catch): NVSHMEM is then left as it is until the process ends
  }
}

}  // namespace tasuki::detail
