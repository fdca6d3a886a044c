#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <thread>

#include "support/kernels.hpp"

namespace tasuki::testing {
namespace {

constexpr std::size_t max_gates = 1 << 16;
constexpr std::uint64_t gate_limit_ns = 20'000'000'000;

TASUKI_HOST_DEVICE std::uint64_t now_ns() {
#ifdef __CUDA_ARCH__
  std::uint64_t time = 0;
  asm volatile("mov.u64 %0, %globaltimer;" : "=l"(time));
  return time;
#else
  return static_cast<std::uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count());
#endif
}

TASUKI_HOST_DEVICE void pause() {
#ifdef __CUDA_ARCH__
  __nanosleep(1000);
#else
  std::this_thread::sleep_for(std::chrono::microseconds(50));
#endif
}

TASUKI_HOST_DEVICE bool is_set(word& flag) {
#ifdef __CUDA_ARCH__
  return *static_cast<volatile word*>(&flag) != 0;
#else
  return std::atomic_ref(flag).load() != 0;
#endif
}

TASUKI_HOST_DEVICE void set(word& flag) {
#ifdef __CUDA_ARCH__
  *static_cast<volatile word*>(&flag) = 1;
  __threadfence_system();
#else
  std::atomic_ref(flag).store(1);
#endif
}

gate_words* allocate_gates() {
#ifdef __CUDACC__
  void* pinned = nullptr;
  if (cudaHostAlloc(&pinned, max_gates * sizeof(gate_words), cudaHostAllocMapped) == cudaSuccess) {
    return static_cast<gate_words*>(pinned);
  }
  cudaGetLastError();
#endif
  return new gate_words[max_gates];
}

TASUKI_HOST_DEVICE void store_wildly([[maybe_unused]] std::size_t i) {
#ifdef __CUDA_ARCH__
  *reinterpret_cast<volatile word*>(8 + (i * 4)) = 1;
#else
  throw std::runtime_error("a wild store");
#endif
}

TASUKI_HOST_DEVICE void wait_at(gate_words* gate) {
  set(gate->entered);
  for (const std::uint64_t start = now_ns(); !is_set(gate->open); pause()) {
    if (now_ns() - start > gate_limit_ns) return set(gate->expired);
  }
}

TASUKI_HOST_DEVICE void mix_in_order(device_span<octet> to, device_span<const octet> a, octet salt) {
  for (std::size_t i = 0; i != to.size(); ++i)
    to[i] = static_cast<octet>((to[i] * 3) + (a.empty() ? 0 : a[i % a.size()]) + salt);
}

}  // namespace

#ifdef __CUDACC__
__global__ void do_nothing() {}
#endif

void preload_kernels(runtime& rt) { preload(rt); }

void fill(stream s, words to, word value) {
  for_each(s, to.size(), [=] TASUKI_HOST_DEVICE(std::size_t i) { to[i] = value; });
}

void add(stream s, words to, word amount) {
  for_each(s, to.size(), [=] TASUKI_HOST_DEVICE(std::size_t i) { to[i] += amount; });
}

void copy(stream s, words to, const_words from) {
  for_each(s, to.size(), [=] TASUKI_HOST_DEVICE(std::size_t i) {
    // Without the flags of the library's target, nvcc would drop what follows from std::min.
    if (i < std::min(to.size(), from.size())) to[i] = from[i];
  });
}

void mix(stream s, words to, const_words a, word salt) {
  for_each(s, 1, [=] TASUKI_HOST_DEVICE(std::size_t) {
    for (std::size_t i = 0; i != to.size(); ++i) to[i] = (to[i] * 3) + (a.empty() ? 0 : a[i % a.size()]) + salt;
  });
}

void mix_all(stream s, batch<mix_job> jobs) {
  per_block([] TASUKI_HOST_DEVICE(const mix_job& job, thread_block threads) {
    const auto [to, a, salt] = job;
    const bool overlap = a.data() < to.data() + to.size() && to.data() < a.data() + a.size();
    if (overlap && threads.rank() != 0) return;
    for (std::size_t i = threads.rank(); i < to.size(); i += overlap ? 1 : threads.size()) {
      to[i] = (to[i] * 3) + (a.empty() ? 0 : a[i % a.size()]) + salt;
    }
  })(s, jobs);
}

batch_kind<gather_job> make_gathering_kind(runtime& rt, const batch_options& settings) {
  const auto one = [] TASUKI_HOST_DEVICE(const gather_job& job, thread_block /*threads*/) {
    word sum = 0;
    for (word page = 0; page != job.pages.size(); ++page) {
      for (std::size_t i = 0; i != job.pages[page].size(); ++i) sum += (page + 1) * job.pages[page][i];
    }
    job.total[0] = sum;
    for (std::size_t page = 0; page != job.bumped.size(); ++page) {
      for (std::size_t i = 0; i != job.bumped[page].size(); ++i) ++job.bumped[page][i];
    }
  };
  return {rt, per_block(one, 1), settings};
}

void add_bytes(stream s, device_span<std::uint8_t> to, unsigned times) {
  for_each(s, to.size(), [=] TASUKI_HOST_DEVICE(std::size_t i) {
    volatile std::uint8_t* const byte = &to[i];
    for (unsigned done = 0; done != times; ++done) *byte = static_cast<std::uint8_t>(*byte + 1);
  });
}

void mix_octets(stream s, device_span<octet> to, device_span<const octet> a, octet salt) {
  for_each(s, 1, [=] TASUKI_HOST_DEVICE(std::size_t) { mix_in_order(to, a, salt); });
}

void fill_octets(stream s, device_span<octet> to, octet value) {
  for_each(s, to.size(), [=] TASUKI_HOST_DEVICE(std::size_t i) { to[i] = value; });
}

void mix_octet_tables(stream s, device_span<const device_span<octet>> to,
                      device_span<const device_span<const octet>> from, octet salt) {
  for_each(s, 1, [=] TASUKI_HOST_DEVICE(std::size_t) {
    for (std::size_t target = 0; target != to.size(); ++target) {
      mix_in_order(to[target], {}, salt);
      for (std::size_t source = 0; source != from.size(); ++source)
        mix_in_order(to[target], from[source], salt);
    }
  });
}

void busy(stream s, std::chrono::microseconds time) {
  const auto nanoseconds = static_cast<std::uint64_t>(time.count()) * 1000;
  for_each(s, 1, [=] TASUKI_HOST_DEVICE(std::size_t) {
    for (const std::uint64_t start = now_ns(); now_ns() - start < nanoseconds;) pause();
  });
}

void fault(stream s) {
  for_each(s, 1, [] TASUKI_HOST_DEVICE(std::size_t i) { store_wildly(i); });
}

void bad_launch([[maybe_unused]] stream s) {
#ifdef __CUDACC__
  do_nothing<<<1, 4096, 0, s>>>();
#else
  throw std::logic_error("bad_launch needs CUDA");
#endif
}

gate_words* new_gate_words() {
  static gate_words* const all = allocate_gates();
  static std::atomic<std::size_t> used{0};
  const std::size_t next = used++;
  if (next >= max_gates) throw std::length_error("out of gates");
  all[next] = {};
  return all + next;
}

void hold_stream(stream s, gate_words* gate) {
  for_each(s, 1, [=] TASUKI_HOST_DEVICE(std::size_t) { wait_at(gate); });
}

batch_kind<store_job> make_storing_kind(runtime& rt, const batch_options& settings) {
  const auto one = [] TASUKI_HOST_DEVICE(const store_job& job, thread_block threads) {
    // The last thread is the late one, and the first is the one that signals.
    if (job.gate != nullptr && threads.rank() == threads.size() - 1) wait_at(job.gate);
    if (job.value == faulting_value) store_wildly(threads.rank());
    for (std::size_t i = threads.rank(); i < job.to.size(); i += threads.size()) job.to[i] = job.value;
  };
  return {rt, per_block(one), settings};
}

}  // namespace tasuki::testing
