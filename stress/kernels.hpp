#pragma once

// The one operation that every scenario is built from, for the device and for the host.

#include <cstddef>
#include <cstdint>
#include <span>
#include <tasuki/tasuki.hpp>

namespace stress {

/// Unsigned, so that sums wrap and stay exact.
using word = std::uint32_t;
using octet = std::uint8_t;

/// `to[i] = keep * to[i] + gain * from[i] + offset + slope * i`, where a missing `from` counts as zeros.
struct update {
  word keep = 0;
  word gain = 0;
  word offset = 0;
  word slope = 0;
  /// Tiny kernels end before the next can start, which would hide a missing wait. So some begin late.
  unsigned delay_us = 0;

  /// Differs by index, so that a copy to the wrong place shows.
  static constexpr update fill(word seed) { return {.offset = seed, .slope = 0x9e3779b1}; }
  static constexpr update add(word amount) { return {.keep = 1, .offset = amount}; }
  static constexpr update copy() { return {.gain = 1}; }
  static constexpr update accumulate() { return {.keep = 1, .gain = 1}; }
  /// Two of these do not commute, so that a wrong order shows. Odd factors never lose an earlier error.
  static constexpr update mix(word salt) { return {.keep = 3, .gain = 5, .offset = salt, .slope = 1}; }

  template <class To, class From>
  TASUKI_HOST_DEVICE void at(std::size_t i, To to, From from) const {
    to[i] = static_cast<typename To::value_type>((keep == 0 ? 0 : keep * to[i]) +
                                                 (from.empty() ? 0 : gain * from[i]) + offset +
                                                 (slope * static_cast<word>(i)));
  }
};

/// Stands where a stream would, for work on the calling thread.
struct host {};

void apply(tasuki::stream where, const update& change, tasuki::device_span<word> to,
           tasuki::device_span<const word> from = {});
void apply(host where, const update& change, std::span<word> to, std::span<const word> from = {});

void apply(tasuki::stream where, const update& change, tasuki::device_span<octet> to);
void apply(host where, const update& change, std::span<octet> to);

struct batched_update {
  tasuki::device_span<word> to;
  tasuki::device_span<const word> from;
  update change;
};

/// A kind that does each job as `apply` would.
tasuki::batch_kind<batched_update> make_update_kind(tasuki::runtime& rt, const tasuki::batch_options& settings);

/// Applies `change` to each page of `to`, once from each page of `from`. All have one size and none overlap.
struct paged_update {
  tasuki::device_span<const tasuki::device_span<word>> to;
  tasuki::device_span<const tasuki::device_span<const word>> from;
  update change;
};

tasuki::batch_kind<paged_update> make_paged_kind(tasuki::runtime& rt, const tasuki::batch_options& settings);

/// A runtime, with the means to batch and to replay updates. The limits are low, so that they are reached.
struct rig : tasuki::runtime {
  using runtime::runtime;

  tasuki::batch_kind<batched_update> batched = make_update_kind(*this, {.name = "updates", .max_size = 40});
  tasuki::graph<void(tasuki::stream, tasuki::device_span<word>, tasuki::device_span<const word>, update)>
      replayed{*this,
               [](auto where, auto to, auto from, auto change) { apply(where, change, to, from); },
               {.max_cached = 8}};
};

void preload_kernels(tasuki::runtime& rt);

}  // namespace stress
