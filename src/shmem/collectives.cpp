#include "shmem/collectives.hpp"

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "sync/process.hpp"

namespace tasuki::detail {
namespace {

// Rounds take turns in the first two rows. That is enough, because nobody posts a round before everybody has
// posted the one before, and so has read the one before that.
constexpr std::size_t row_of_quitters = 2;

constexpr std::chrono::microseconds first_nap(10);
constexpr std::chrono::microseconds longest_nap(4000);

const char* name_of(const note& posted) {
  constexpr std::array names{"its start", "make_buffer", "open", "close", "barrier", "the world's destructor"};
  return names.at(posted.step);
}

options small_runtime_on(const options& device) {
  return {.backend = device.backend,
          .device = device.device,
          .max_streams = 1,
          .max_jobs_per_stream = 4,
          .dispatchers = 1};
}

}  // namespace

error call_site::failure(errc code, const std::string& text) const {
  return {code, call_at(name, where) + ": " + text};
}

void check_none_failed(const std::vector<note>& notes, const char* what, const call_site& call) {
  const auto failed = std::ranges::find(notes, failed_here, &note::second);
  if (failed != notes.end())
    throw call.failure(errc::dependency_failed, concat(what, " failed in process ", failed - notes.begin()));
}

collectives::collectives(std::shared_ptr<fabric> to_start, const options& device,
                         std::chrono::nanoseconds limit, const call_site& call)
    : link(std::move(to_start)),
      timeout(limit),
      own_(std::make_shared<runtime>(small_runtime_on(device))),
      turn_(own_->make_token("the world's collective calls")) {
  const auto found = std::make_shared<fabric::identity>();
  on_fabric(call, [found](fabric& stopped) { *found = stopped.start(); });
  self_ = *found;
  board_ = own_->make_buffer<note>(board_rows * static_cast<std::size_t>(self_.size),
                                   {.name = "the world's notes", .placement = placement::mapped});
}

void collectives::on_fabric(const call_site& call, std::function<void(fabric&)> work) {
  // The job keeps its runtime, whose destructor would wait for it.
  const job running = own_->with().submit(
      [kept = own_, on = link, work = std::move(work)](stream /*where*/) { work(*on); }, call.where);
  scope_exit give_up([&] { broken_ = true; });
  try {
    if (!running.wait_for(timeout, call.where))
      throw call.failure(errc::timed_out, "not every process came within " + to_text(timeout));
  } catch (const error& why) {
    if (!why.cause()) throw;
    try {
      std::rethrow_exception(why.cause());
    } catch (const error& refused) {
      throw call.failure(static_cast<errc>(refused.code().value()), refused.what());
    }
  }
  give_up.dismiss();
}

atomic_routes collectives::find_routes(const call_site& call) {
  scope_exit out_of_step([&] { quit(); });
  const auto found = own_->make_buffer<atomic_routes>(1, {.placement = placement::mapped});
  own_->with(overwrites(found)).timeout(timeout).launch([&](stream on, auto into) {
    link->find_routes(on, into);
  });
  const auto routes = own_->with(reads(found)).timeout(timeout).lease(call.where);
  out_of_step.dismiss();
  return routes[0];
}

host_lease<void> collectives::take_turn(const call_site& call) {
  check_whole(call);
  return own_->with(writes(turn_)).name(call.name).lease(call.where);
}

void collectives::check_whole(const call_site& call) const {
  if (!is_whole()) throw call.failure(errc::shut_down, "the world is broken, or has been destroyed");
}

void collectives::post(std::size_t row, const note& mine) {
  own_->with(overwrites(board_)).timeout(timeout).launch([&](stream on, auto) { link->post(on, row, mine); });
}

std::vector<note> collectives::exchange(const call_site& call, collective step, std::uint64_t first,
                                        std::uint64_t second) {
  check_whole(call);
  scope_exit out_of_step([&] { quit(); });
  const std::uint64_t round = rounds_done_.load() + 1;
  post(round % 2, {round, static_cast<std::uint64_t>(step), first, second});
  std::vector<note> notes = await_round(call, round);
  rounds_done_ = round;
  out_of_step.dismiss();

  const auto other = std::ranges::find_if(
      notes, [&](const note& each) { return each.step != static_cast<std::uint64_t>(step); });
  if (other == notes.end()) return notes;
  throw call.failure(errc::invalid_argument,
                     concat("process ", other - notes.begin(), " is in ", name_of(*other),
                            ", and all must make the same collective calls in one order"));
}

std::vector<note> collectives::await_round(const call_site& call, std::uint64_t round) {
  const auto size = static_cast<std::size_t>(self_.size);
  const auto deadline = deadline_after(timeout);
  for (auto nap = first_nap;; nap = std::min(2 * nap, longest_nap)) {
    own_->with(overwrites(board_)).timeout(timeout).launch([&](stream on, auto into) {
      link->collect(on, into);
    });
    const auto board = own_->with(reads(board_)).timeout(timeout).lease(call.where);
    const auto notes = board.span().subspan(round % 2 * size, size);
    const auto late = std::ranges::find_if(notes, [&](const note& each) { return each.round != round; });
    if (late == notes.end()) return {notes.begin(), notes.end()};

    // A process that quit after this round says so with a later number, and its note is on the way.
    const auto quitters = board.span().subspan(row_of_quitters * size, size);
    for (std::size_t rank = 0; rank != size; ++rank) {
      if (quitters[rank].round != 0 && quitters[rank].round <= round)
        throw call.failure(errc::shut_down, concat("process ", rank, " has given up, so the world is broken"));
    }
    check_whole(call);
    if (std::chrono::steady_clock::now() >= deadline) {
      throw call.failure(errc::timed_out, concat("process ", late - notes.begin(), " did not come within ",
                                                 to_text(timeout), ", so the world is broken"));
    }
    std::this_thread::sleep_for(nap);
  }
}

void collectives::quit() noexcept {
  if (broken_.exchange(true)) return;
  const no_cancellation uncancellable;
  try {
    post(row_of_quitters, {rounds_done_.load() + 1, 0, 0, 0});
  } catch (...) {  // NOLINT(bugprone-empty-catch): then the others find out at their time limit
  }
}

}  // namespace tasuki::detail
