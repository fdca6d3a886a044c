#include "work.hpp"

#ifdef TASUKI_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

#include <algorithm>
#include <array>
#include <thread>

namespace stress {

void apply(host, const update& change, std::span<word> to, std::span<const word> from) {
  std::this_thread::sleep_for(std::chrono::microseconds(change.delay_us));
  for (std::size_t i = 0; i != to.size(); ++i) change.at(i, to, from);
}

void apply(host, const update& change, std::span<octet> to) {
  std::this_thread::sleep_for(std::chrono::microseconds(change.delay_us));
  for (std::size_t i = 0; i != to.size(); ++i) change.at(i, to, std::span<const octet>());
}

void predict(update change, std::span<word> to, std::span<const word> from) {
  change.delay_us = 0;
  apply(host{}, change, to, from);
}

tasuki::job perform(rig& rt, verb how, const update& change, const words& to, const words& from,
                    location where) {
  auto target = change.keep == 0 ? overwrites(to) : writes(to);
  if (how == verb::batched || how == verb::launched_in_batch || how == verb::replayed) {
    const auto request = rt.with(std::move(target), reads(from ? from : to.slice(0, 0)));
    if (how == verb::launched_in_batch) return request.launch(rt.batched(change), where);
    return how == verb::batched ? request.submit(rt.batched(change), where)
                                : request.launch(rt.replayed(change), where);
  }
  if (from) return call(how, rt.with(std::move(target), reads(from)), applying(change), where);
  return call(how, rt.with(std::move(target)), applying(change), where);
}

tasuki::job perform(rig& rt, verb how, const update& change, const modelled_range& to,
                    const modelled_range& from, location where) {
  tasuki::job started = perform(rt, how, change, to.real, from.real, where);
  predict(change, to.model, from.model);
  return started;
}

std::error_code refusal(std::initializer_list<tasuki::errc> allowed, const std::function<void()>& action) {
  try {
    action();
    return {};
  } catch (const tasuki::error& thrown) {
    if (std::ranges::none_of(allowed, [&](tasuki::errc code) { return thrown.code() == code; })) throw;
    return thrown.code();
  }
}

tasuki::placement nth_placement(std::size_t n) {
  using enum tasuki::placement;
  constexpr std::array cycle{mirrored, mapped, device, managed, mirrored, mapped, device, mirrored};
  return cycle[n % cycle.size()];
}

words make_words(rig& rt, std::string name, tasuki::placement place, std::size_t count) {
  tasuki::buffer_options settings{.name = std::move(name), .placement = place};
  try {
    return rt.make_buffer<word>(count, settings);
  } catch (const tasuki::error& thrown) {
    if (place != tasuki::placement::managed || thrown.code() != tasuki::errc::unsupported) throw;
  }
  settings.placement = tasuki::placement::mirrored;
  return rt.make_buffer<word>(count, settings);
}

tasuki::device_span<word> unsafe_device_span(rig& rt, const words& of) {
  tasuki::device_span<word> kept;
  rt.with(writes(of)).launch([&](tasuki::stream, tasuki::device_span<word> span) { kept = span; }).wait();
  return kept;
}

std::shared_ptr<word> make_scratch([[maybe_unused]] const rig& rt) {
#ifdef TASUKI_WITH_CUDA
  if (rt.backend() == tasuki::backend_kind::cuda) {
    void* made = nullptr;
    if (cudaMalloc(&made, width * sizeof(word)) != cudaSuccess) throw std::bad_alloc();
    return {static_cast<word*>(made), cudaFree};
  }
#endif
  const auto owner = std::make_shared<std::vector<word>>(width);
  return {owner, owner->data()};
}

void modelled_range::verify(trial& t) const {
  const auto found = real.host_read();
  t.expect_equal(found.span(), model, "a slice of " + std::string(real.name()));
}

void modelled::verify(trial& t) const {
  const auto found = real.host_read();
  t.expect_equal(found.span(), model, real.name());
}

std::vector<account> make_accounts(rig& rt, const std::string& name, std::size_t count) {
  std::vector<account> made(count);
  for (std::size_t i = 0; i != count; ++i) {
    made[i].real = make_words(rt, name + " " + std::to_string(i), nth_placement(i));
  }
  return made;
}

void verify(trial& t, const std::vector<account>& accounts) {
  for (const account& each : accounts) {
    modelled settled(each.real);
    std::ranges::fill(settled.model, static_cast<word>(each.booked.total()));
    settled.verify(t);
  }
}

}  // namespace stress
