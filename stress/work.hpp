#pragma once

// What the scenarios share: one way to use any verb, and buffers that know what they should hold.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <source_location>
#include <span>
#include <string>
#include <tasuki/tasuki.hpp>
#include <tuple>
#include <vector>

#include "kernels.hpp"
#include "trial.hpp"

namespace stress {

using words = tasuki::buffer<word>;
using location = std::source_location;

/// Elements in most buffers. Small, so that the library's work outweighs the kernels'.
inline constexpr std::size_t width = 64;

/// `batched` is a `submit`, and the next two are a `launch`. Only `perform` tells them from those.
enum class verb : std::uint8_t { launch, submit, batched, launched_in_batch, replayed, lease, on_host };

inline bool is_launch(verb how) {
  return how == verb::launch || how == verb::launched_in_batch || how == verb::replayed;
}

inline verb device_verb(worker& me) { return static_cast<verb>(me.below(5)); }
inline verb host_verb(worker& me) { return me.one_in(2) ? verb::lease : verb::on_host; }
inline verb queued_verb(worker& me) {
  if (me.one_in(4)) return verb::on_host;
  return me.one_in(2) ? verb::batched : verb::submit;
}
/// Mostly the device's, since each turn of the host drains the streams.
inline verb any_verb(worker& me) { return me.one_in(6) ? host_verb(me) : device_verb(me); }

/// Calls `work(where, spans...)` through a verb, with a stream or `host` for `where`. A lease gives no job.
template <class... Accesses, class Work>
tasuki::job call(verb how, const tasuki::request<Accesses...>& request, const Work& work,
                 location where = location::current()) {
  const auto here = [work](const auto&... spans) { work(host{}, spans...); };
  if (is_launch(how)) return request.launch(work, where);
  if (how == verb::submit || how == verb::batched) return request.submit(work, where);
  if (how == verb::on_host) return request.on_host(here, where);
  if constexpr (sizeof...(Accesses) == 1) {
    here(request.lease(where));
  } else {
    std::apply(here, request.lease(where));
  }
  return {};
}

/// The work that applies `change` to the first access, from the second if there is one.
inline auto applying(update change) {
  return [change](auto where, const auto&... spans) { apply(where, change, spans...); };
}

/// Applies `change` through a verb. One that keeps nothing is an overwrite.
tasuki::job perform(rig& rt, verb how, const update& change, const words& to, const words& from = {},
                    location where = location::current());

/// The error that `action` throws, or none. Any but the `allowed` ones is thrown on.
std::error_code refusal(std::initializer_list<tasuki::errc> allowed, const std::function<void()>& action);

/// Goes through all placements as `n` counts up, the cheap ones more often.
tasuki::placement nth_placement(std::size_t n);

/// Makes it mirrored where the device has no managed memory.
words make_words(rig& rt, std::string name, tasuki::placement place, std::size_t count = width);

/// The device's view of a buffer, kept past its job. Using it bypasses the ordering.
tasuki::device_span<word> unsafe_device_span(rig& rt, const words& of);

/// `width` words on the runtime's device that are no buffer's, so that no call can name them.
std::shared_ptr<word> make_scratch(const rig& rt);

/// A range of a buffer, and what it would hold had the calls so far run one at a time.
struct modelled_range {
  void verify(trial& t) const;

  words real;
  std::span<word> model;
};

/// A buffer with its model. Not thread-safe.
struct modelled {
  explicit modelled(words made) : real(std::move(made)), model(real.size()) {}

  modelled_range all() { return {real, model}; }
  modelled_range slice(std::size_t offset, std::size_t count) {
    return {real.slice(offset, count), std::span(model).subspan(offset, count)};
  }
  modelled_range any_slice(worker& me, std::size_t count) {
    return slice(me.below(model.size() - count + 1), count);
  }
  void verify(trial& t) const;

  words real;
  std::vector<word> model;
};

/// Applies `change` to the buffer and, unless the call is refused, to its model.
tasuki::job perform(rig& rt, verb how, const update& change, const modelled_range& to,
                    const modelled_range& from = {}, location where = location::current());

/// Applies `change` to a model, without its delay.
void predict(update change, std::span<word> to, std::span<const word> from = {});

/// A buffer that many threads add to. Additions commute, so its end is known whatever their order.
struct account {
  words real;
  tally booked;
};

std::vector<account> make_accounts(rig& rt, const std::string& name, std::size_t count);
void verify(trial& t, const std::vector<account>& accounts);

}  // namespace stress
