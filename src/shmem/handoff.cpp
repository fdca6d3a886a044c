// A window. A lease that copies nothing keeps local work off the buffer, and a second buffer on the same memory
// orders the jobs that stand for this process among the remote writers.

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "shmem/membership.hpp"
#include "sync/process.hpp"

namespace tasuki::detail {
namespace {

const char* name_of(atomic_kind kind) {
  constexpr std::array names{"inc",      "set",       "add",       "bit_and",     "bit_or",
                             "bit_xor",  "fetch",     "fetch_inc", "fetch_add",   "fetch_and",
                             "fetch_or", "fetch_xor", "swap",      "compare_swap"};
  return names.at(static_cast<std::size_t>(kind));
}

}  // namespace

class handoff {
 public:
  handoff(std::shared_ptr<membership> of, const buffer_ref& symmetric, const call_site& call)
      : world(std::move(of)), bytes(symmetric.bytes()) {
    std::exception_ptr refused;
    try {
      take_from_local_work(symmetric, call);
    } catch (const error&) {
      refused = std::current_exception();
    }
    // A process that comes too late finds this one's note, and takes the window for open.
    scope_exit give_back([&] { world->peers.is_whole() ? local.release() : abandon(); });
    const auto turn = world->peers.take_turn(call);
    const std::vector<note> notes =
        world->peers.exchange(call, collective::open, offset_, refused ? failed_here : bytes);
    if (refused) std::rethrow_exception(refused);
    check_none_failed(notes, "opening it", call);
    if (std::ranges::any_of(notes,
                            [&](const note& each) { return each.first != offset_ || each.second != bytes; }))
      throw call.failure(errc::invalid_argument, "the processes name different buffers or slices");
    give_back.dismiss();
  }

  void check_open(const call_site& call) const {
    if (!open.load()) throw call.failure(errc::invalid_argument, "the window is closed");
    world->peers.check_whole(call);
  }

  void close(const call_site& call) {
    if (!world->peers.is_whole()) abandon();
    world->peers.check_whole(call);
    const std::exception_ptr own_failure = end_own_jobs(call);

    std::vector<note> notes;
    {
      // Unless all are known to be done with it, some may write on.
      scope_exit unsafe([&] { abandon(); });
      const auto turn = world->peers.take_turn(call);
      notes = world->peers.exchange(call, collective::close, offset_, own_failure ? failed_here : 0);
      if (std::ranges::any_of(notes, [&](const note& each) { return each.first != offset_; }))
        throw call.failure(errc::invalid_argument, "the processes close different windows");
      unsafe.dismiss();
    }
    const scope_exit half_finished([&] { local.fail("a job on its window failed"); });
    if (own_failure) std::rethrow_exception(own_failure);
    check_none_failed(notes, "a job on the window", call);
    local.release();
  }

  void abandon() noexcept {
    open = false;
    world->peers.quit();
    local.fail("its window was never closed by all processes");
  }

  const std::shared_ptr<membership> world;
  const std::size_t bytes;
  std::atomic<bool> open{true};
  buffer<std::byte> shared;
  lease_ref local;  ///< For the window's owner alone.

 private:
  void take_from_local_work(const buffer_ref& symmetric, const call_site& call) {
    offset_ = world->offset_of(symmetric, call);
    local = world->hold(symmetric, access_mode::write, world->peers.timeout, call);
    const std::string name(symmetric.name());
    shared = internals::make<buffer<std::byte>>(
        symmetric.alias(name.empty() ? name : name + " (its window)", call.where));
  }

  /// Gives the failure of one of them, if any. Jobs that come later fail.
  std::exception_ptr end_own_jobs(const call_site& call) {
    std::exception_ptr failure;
    const auto hold = [&](access_mode mode) {
      return world->hold(internals::of(shared), mode, world->peers.timeout, call);
    };
    lease_ref last;
    try {
      last = hold(access_mode::write);
    } catch (const error& why) {
      if (why.code() != errc::dependency_failed) throw;
      failure = std::current_exception();
      last = hold(access_mode::overwrite);  // that refusal did not wait for the device
    }
    open = false;
    last.fail("the window was closed");
    return failure;
  }

  std::size_t offset_ = 0;
};

namespace {

handoff& checked(const std::shared_ptr<handoff>& window, const call_site& call) {
  if (!window) throw call.failure(errc::invalid_argument, "the window is an empty handle");
  window->check_open(call);
  return *window;
}

}  // namespace

window_ref::window_ref(const std::shared_ptr<membership>& world, const buffer_ref& symmetric,
                       std::source_location where)
    : state_(std::make_shared<handoff>(world, symmetric, call_site{"open", where})) {}

window_ref::~window_ref() {
  if (!is_open()) return;
  const no_cancellation uncancellable;
  try {
    if (std::uncaught_exceptions() == exceptions_at_start_) close(std::source_location::current());
  } catch (...) {  // NOLINT(bugprone-empty-catch): the buffer is marked, here or below
  }
  if (is_open()) state_->abandon();
}

bool window_ref::is_open() const noexcept { return state_ && state_->open.load(); }

void window_ref::close(std::source_location where) {
  if (is_open()) state_->close({"close", where});
}

void window_ref::detach() noexcept {
  if (state_) state_->local.detach();
}

buffer_ref window_ref::for_kernels(std::source_location where) const {
  return internals::of(checked(state_, {"access", where}).shared);
}

word_ref window_ref::at(int rank, std::size_t index, std::size_t element_size,
                        std::source_location where) const {
  const call_site call{"at", where};
  const handoff& window = checked(state_, call);
  if (const int size = window.world->peers.self().size; rank < 0 || rank >= size) {
    throw call.failure(errc::invalid_argument,
                       concat("there is no process ", rank, ": the ranks go from 0 to ", size - 1));
  }
  if (const std::size_t count = window.bytes / element_size; index >= count) {
    throw call.failure(errc::invalid_argument,
                       concat("index ", index, " is out of range for the window's ", count, " elements"));
  }
  return {state_, rank, index * element_size, element_size};
}

started_atomic word_ref::start(atomic_kind kind, std::uint64_t operand, std::uint64_t expected,
                               std::source_location where) const {
  const handoff& open = checked(window, {name_of(kind), where});
  runtime& rt = open.world->rt;
  const auto body = [link = open.world->peers.link, at = offset,
                     order = atomic_order{kind, nullptr, bytes, rank, operand, expected, nullptr}](
                        stream on, device_span<std::byte> memory, device_span<std::uint64_t> result = {}) {
    atomic_order placed = order;
    placed.word = memory.data() + at;
    placed.fetched = result.data();
    link->apply(on, placed);
  };
  if (kind < atomic_kind::fetch) return {rt.with(writes(open.shared)).submit(body, where), {}};
  const auto result = rt.make_buffer<std::uint64_t>(1, {.placement = placement::mapped}, where);
  return {rt.with(writes(open.shared), overwrites(result)).submit(body, where), result};
}

}  // namespace tasuki::detail
