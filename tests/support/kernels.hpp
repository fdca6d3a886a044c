#pragma once

// Device work for the tests, on either backend. It is all in one .cu file so that the tests are plain C++.

#include <chrono>
#include <cstdint>
#include <tasuki/tasuki.hpp>

namespace tasuki::testing {

using word = std::uint32_t;
using words = device_span<word>;
using const_words = device_span<const word>;

void preload_kernels(runtime& rt);

void fill(stream s, words to, word value);
void add(stream s, words to, word amount);
/// to[i] = from[i], as far as the shorter one goes.
void copy(stream s, words to, const_words from);
/// to[i] = to[i] * 3 + a[i % a.size()] + salt, where an empty `a` counts as zeros. Any change of order shows.
/// The spans may overlap: one device thread goes through them in order.
void mix(stream s, words to, const_words a, word salt);

/// One job of `mix_all`, which does what `mix` does.
struct mix_job {
  words to;
  const_words a;
  word salt;
};
void mix_all(stream s, batch<mix_job> jobs);

/// Sets `total[0]` to the sum of all that it reads, each weighted by its number from 1, and adds 1 to all of
/// `bumped`.
struct gather_job {
  device_span<const const_words> pages;
  words total;
  device_span<const words> bumped;
};
/// Its function is a `per_block`.
batch_kind<gather_job> make_gathering_kind(runtime& rt, const batch_options& settings = {});

/// Adds to each byte, a given number of times, with a store each time.
void add_bytes(stream s, device_span<std::uint8_t> to, unsigned times);

using octet = std::uint8_t;

/// As `mix` and `fill`, for single bytes.
void mix_octets(stream s, device_span<octet> to, device_span<const octet> a, octet salt);
void fill_octets(stream s, device_span<octet> to, octet value);
/// For each span of `to` in turn: `mix_octets` with an empty `a`, and then with each span of `from`.
void mix_octet_tables(stream s, device_span<const device_span<octet>> to,
                      device_span<const device_span<const octet>> from, octet salt);

/// Keeps the stream busy for about this long.
void busy(stream s, std::chrono::microseconds time);

/// Loses the device: a wild store on a GPU, an exception on the CPU backend. On a GPU that is for the whole
/// process, so call it in a child.
void fault(stream s);

/// A launch with more threads in a block than any GPU allows. Needs the CUDA backend.
void bad_launch(stream s);

struct gate_words {
  word entered;
  word open;
  word expired;
};
/// Zeroed memory that both sides can reach for the rest of the process.
gate_words* new_gate_words();
/// Holds the stream until `open` is set, or sets `expired` after twenty seconds.
void hold_stream(stream s, gate_words* gate);

/// Fills `to`, after waiting at the gate if there is one. With `faulting_value` it does as `fault`.
struct store_job {
  words to;
  word value;
  gate_words* gate;
};
inline constexpr word faulting_value = 0xdead;
/// A kind whose function is a `per_block` and nothing else.
batch_kind<store_job> make_storing_kind(runtime& rt, const batch_options& settings = {});

}  // namespace tasuki::testing
