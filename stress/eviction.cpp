// Evictable buffers that are four times as large as the device's limit.

#include <tasuki/check.hpp>

#include "scenarios.hpp"
#include "work.hpp"

namespace stress {
namespace {

using tasuki::errc;

/// The page of CUDA's virtual memory, and of the CPU backend's.
constexpr std::size_t page_bytes = std::size_t{2} << 20;
constexpr std::size_t page_words = page_bytes / sizeof(word);
constexpr std::size_t buffer_count = 4;

/// Each page begins with constants that all threads read, and then has a few words for each thread to change.
/// So threads share pages but no writes, and each has an exact model. Only its own thread may use a `window`.
class paged_data {
 public:
  paged_data(const trial& t, rig& rt, std::size_t pages_per_buffer)
      : pages_per_buffer_(pages_per_buffer),
        constants_(pages() * constant_words),
        windows_(t.threads() * pages() * width) {
    while (buffers_.size() != buffer_count)
      buffers_.push_back(make_words(rt, "paged", tasuki::placement::evictable, pages_per_buffer * page_words));
    // On the device, so that they survive only by being written back.
    for (std::size_t page = 0; page != pages(); ++page)
      perform(rt, verb::launch, update::fill(static_cast<word>(page)), constants(page)).wait();
  }

  [[nodiscard]] std::size_t pages() const { return buffer_count * pages_per_buffer_; }

  modelled_range window(const worker& me, std::size_t page) {
    return {part(page, constant_words + (me.index() * width), width),
            std::span(windows_).subspan(((me.index() * pages()) + page) * width, width)};
  }

  modelled_range constants(std::size_t page, std::size_t first = 0, std::size_t count = constant_words) {
    return {part(page, first, count), std::span(constants_).subspan((page * constant_words) + first, count)};
  }

  /// What a job on the window in that page may read.
  modelled_range any_source(worker& me, std::size_t page) {
    if (me.one_in(2)) return window(me, (page + 1 + me.below(pages() - 1)) % pages());
    return constants(me.below(pages()), me.below(constant_words - width + 1), width);
  }

  /// Up to half of the limit, with all threads' windows in it.
  words any_run_of_pages(worker& me) const {
    const std::size_t count = 1 + me.below(pages_per_buffer_ / 2);
    return me.pick(buffers_).slice(me.below(pages_per_buffer_ - count + 1) * page_words, count * page_words);
  }

 private:
  static constexpr std::size_t constant_words = 8192;

  [[nodiscard]] words part(std::size_t page, std::size_t first, std::size_t count) const {
    return buffers_[page / pages_per_buffer_].slice((page % pages_per_buffer_ * page_words) + first, count);
  }

  std::size_t pages_per_buffer_;
  std::vector<words> buffers_;
  std::vector<word> constants_;
  std::vector<word> windows_;
};

update any_change(worker& me) {
  return me.sometimes_late(me.one_in(8) ? update::fill(me.any()) : update::mix(me.any()));
}

/// An ordinary buffer takes up to two pages' worth from the evictable ones, and is dropped in mid-use.
void mix_in_ordinary_buffer(rig& rt, worker& me, const modelled_range& to) {
  const auto place = me.one_in(2) ? tasuki::placement::device : tasuki::placement::mirrored;
  std::vector<word> model(width);
  const modelled_range from{
      make_words(rt, "ordinary", place, width + me.below((2 * page_words) - width)).slice(0, width), model};
  // A queued job could keep the dropped buffer behind one that needs its memory, which is then refused.
  me.track(perform(rt, verb::launch, update::fill(me.any()), from));
  me.track(perform(rt, verb::launch, any_change(me), to, from));
}

/// A job that may never run. It is droppable, so that its window then stays as it was.
void perhaps_withdraw(rig& rt, worker& me, const modelled_range& to) {
  const update change = update::mix(me.any());
  auto request = rt.with(writes(to.real));
  request.droppable().timeout(std::chrono::microseconds(me.below(1000)));
  const std::error_code withdrawn = refusal({errc::timed_out, errc::cancelled}, [&] {
    const tasuki::job doubtful = request.submit(applying(change));
    if (me.one_in(2)) doubtful.cancel();
    doubtful.wait();
  });
  if (!withdrawn) predict(change, to.model);
}

/// Whether an injected failure struck the action.
bool is_struck(const std::function<void()>& action) {
  return bool(refusal({errc::job_failed, errc::out_of_memory}, action));
}

void until_spared(const std::function<void()>& action) {
  while (is_struck(action)) {
  }
}

/// A job that fails may spoil the window that it writes, and nothing else.
void change_or_repair(rig& rt, worker& me, paged_data& data) {
  const std::size_t page = me.below(data.pages());
  const modelled_range to = data.window(me, page);
  const auto complete = [&](const update& change, const modelled_range& from) {
    if (const tasuki::job started = perform(rt, any_verb(me), change, to, from)) started.wait();
  };
  if (is_struck([&] { complete(any_change(me), data.any_source(me, page)); }))
    until_spared([&] { complete(update::fill(me.any()), {}); });
}

/// One call fails among each thread's few jobs, and then all data is read back.
void survive_one_failure(trial& t, rig& rt, paged_data& data) {
  constexpr std::size_t steps = 8;
  t.on_threads([&](worker& me) {
    std::ignore = refusal({errc::device_lost}, [&] {
      for (std::size_t step = 0; step != steps && me.going(); ++step) {
        if (me.index() == 0 && step == steps / 2) tasuki::check::fail_call(rt, 1 + me.below(6));
        change_or_repair(rt, me, data);
      }
      for (std::size_t page = 0; page != data.pages(); ++page) {
        until_spared([&] { data.window(me, page).verify(t); });
        if (page % t.threads() == me.index()) until_spared([&] { data.constants(page).verify(t); });
      }
    });
  });
}

}  // namespace

void eviction(trial& t) {
  // From 32 on, pages also come and go several at a time. Checking mode fills each that goes, which is slow.
  const std::size_t limit_pages = t.checking() ? 8 : 32;
  t.on_runtime({.max_device_bytes = limit_pages * page_bytes}, [&](rig& rt) {
    paged_data data(t, rt, limit_pages);
    t.on_threads([&](worker& me) {
      while (me.going()) {
        const std::size_t page = me.below(data.pages());
        const modelled_range to = data.window(me, page);
        me.track(perform(rt, any_verb(me), any_change(me), to, data.any_source(me, page)));
        if (me.one_in(16)) perhaps_withdraw(rt, me, to);
        if (me.one_in(64)) me.track(rt.with(reads(data.any_run_of_pages(me))).prefetch_to_device());
        if (me.index() == 0 && me.one_in(8)) mix_in_ordinary_buffer(rt, me, to);
        if (me.one_in(8)) data.window(me, me.below(data.pages())).verify(t);
      }
      for (std::size_t page = 0; page != data.pages(); ++page) data.window(me, page).verify(t);
    });
    for (std::size_t page = 0; page != data.pages(); ++page) data.constants(page).verify(t);
    const tasuki::statistics used = rt.stats();
    t.expect(used.bytes_evicted != 0, "nothing was evicted");
    t.expect(used.device.peak <= limit_pages * page_bytes, "the memory limit was exceeded");
  });
}

void failing_calls(trial& t) {
  constexpr std::size_t limit_pages = 4;
  // Where the failing call is a query of an event, the device is lost, and the next runtime starts afresh.
  do {
    t.on_runtime({.max_device_bytes = limit_pages * page_bytes, .check = true}, [&](rig& rt) {
      paged_data data(t, rt, limit_pages);
      do {
        survive_one_failure(t, rt, data);
      } while (t.going() && rt.health());
    });
  } while (t.going());
}

}  // namespace stress
