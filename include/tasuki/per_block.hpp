#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <tasuki/batch.hpp>
#include <tasuki/for_each.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace tasuki {

/// The threads that share one job of `per_block`. On the CPU backend there is just one.
class thread_block {
 public:
  TASUKI_HOST_DEVICE constexpr thread_block(unsigned rank, unsigned size) noexcept : rank_(rank), size_(size) {}

  /// This thread's number, below `size()`.
  [[nodiscard]] TASUKI_HOST_DEVICE constexpr unsigned rank() const noexcept { return rank_; }
  [[nodiscard]] TASUKI_HOST_DEVICE constexpr unsigned size() const noexcept { return size_; }

  /// Waits until all of them are here, as `__syncthreads` does.
  TASUKI_HOST_DEVICE void sync() const noexcept {
#ifdef __CUDA_ARCH__
    __syncthreads();
#endif
  }

 private:
  unsigned rank_;
  unsigned size_;
};

namespace detail {

#ifdef __CUDACC__
/// Items travel as the kernel's own parameter, which costs no copy and no memory that must outlive the launch.
template <class Item, std::size_t Capacity>
struct item_pack {
  alignas(Item) unsigned char bytes[Capacity * sizeof(Item)];
};

template <class Item, std::size_t Capacity, class F>
__global__ void per_block_kernel(const __grid_constant__ item_pack<Item, Capacity> items, F f,
                                 end_signal signal) {
  // The last thread to finish signals. A barrier after `f` would pair with one that other threads reach inside
  // it.
  __shared__ unsigned finished;
  if (signal.words != nullptr) {
    if (threadIdx.x == 0) finished = 0;
    __syncthreads();
  }
  f(reinterpret_cast<const Item*>(items.bytes)[blockIdx.x], thread_block(threadIdx.x, blockDim.x));
  if (signal.words == nullptr) return;
  __threadfence_block();
  if (atomicAdd(&finished, 1U) != blockDim.x - 1) return;
  __threadfence_system();
  static_cast<volatile std::uint64_t*>(signal.words)[blockIdx.x] = signal.value;
}

template <std::size_t Capacity, class Item, class F>
void launch_packs(stream where, std::span<const Item> jobs, const F& f, unsigned threads, end_signal signal) {
  item_pack<Item, Capacity> pack{};
  for (std::size_t first = 0; first < jobs.size(); first += Capacity) {
    const std::size_t count = std::min(jobs.size() - first, Capacity);
    std::memcpy(pack.bytes, jobs.data() + first, count * sizeof(Item));
    per_block_kernel<Item, Capacity, F><<<static_cast<unsigned>(count), threads, 0, where>>>(pack, f, signal);
    if (signal.words != nullptr) signal.words += count;
  }
}
#endif

}  // namespace detail

#ifdef __CUDACC__
inline namespace with_nvcc {
#else
inline namespace without_nvcc {
#endif

/// The function of a `batch_kind`, made from `f(const Item&, thread_block)`, which does one job with one block
/// of 1 to 1,024 `threads`. One launch carries about 4 KB of items, and a larger batch takes several. It leaves
/// out jobs that were given to `batch::fail` before.
///
/// Like `for_each`, it takes no named function, and runs on a GPU only where nvcc compiled the kind, and on the
/// CPU backend only if `f` is `TASUKI_HOST_DEVICE`. Otherwise the jobs fail.
/// nvcc allows no device lambda in a constructor or a function that returns `auto`, so pass a struct there.
///
/// Threads may return from `f` early. The kernel takes 4 bytes of static shared memory, and has no dynamic
/// shared memory. For a portable array, put only the word `__shared__` under `#ifdef __CUDA_ARCH__`. On the CPU
/// backend an exception from `f` is a device fault.
///
/// Given straight to the kind, a batch of up to 16 jobs tells the host of its end sooner than an event would.
/// To fail some jobs first, call `per_block{f}(s, jobs)` in a function of your own.
template <class F>
class per_block {
 public:
  explicit per_block(F f, unsigned threads = 256) : f_(std::move(f)), threads_(threads) {
    detail::check_device_function(f_, "per_block");
    if (threads == 0 || threads > 1024) {
      throw error(errc::invalid_argument,
                  "per_block was given " + std::to_string(threads) + " threads, but takes 1 to 1024");
    }
  }

  template <class Item>
  void operator()(stream where, batch<Item> jobs, detail::end_signal signal = {}) const {
    static_assert(sizeof(Item) + sizeof(F) <= 4000, "per_block's item and function must fit in 4,000 bytes");
    const auto& failed = detail::internals::of(jobs)->failed;
    if (failed.empty()) return enqueue<Item>(where, jobs, signal);
    std::vector<bool> left_out(jobs.size());
    for (const auto& [index, cause] : failed) left_out[index] = true;
    std::vector<Item> rest;
    for (std::size_t i = 0; i != jobs.size(); ++i) {
      if (!left_out[i]) rest.push_back(jobs[i]);
    }
    enqueue<Item>(where, rest, {});  // only a user's function fails jobs, and that gets no signal
  }

 private:
  template <class Item>
  void enqueue(stream where, std::span<const Item> jobs, detail::end_signal signal) const {
    if (where.backend() == backend_kind::cuda) {
#ifdef __CUDACC__
      constexpr std::size_t most = (4000 - sizeof(F)) / sizeof(Item);
      constexpr std::size_t few = (most + 7) / 8;  // a launch takes longer the larger its parameters are
      if (jobs.size() <= few) return detail::launch_packs<few>(where, jobs, f_, threads_, signal);
      return detail::launch_packs<most>(where, jobs, f_, threads_, signal);
#else
      detail::throw_unsupported("per_block runs on a GPU only where nvcc compiled the kind");
#endif
    }
    auto one_job = [items = std::vector<Item>(jobs.begin(), jobs.end())](const auto& f, std::size_t i) {
      // Not asked sooner, since host code finds no `__device__` lambda callable.
      static_assert(std::is_invocable_v<decltype(f), const Item&, thread_block>,
                    "per_block's function takes a const Item& and a thread_block, and is not mutable");
      f(items[i], thread_block(0, 1));
    };
    detail::for_each_on_cpu(where, jobs.size(), f_, std::move(one_job));
    if (signal.words == nullptr) return;
    // Apart, so that the stream has destroyed its copy of `f` by then.
    detail::enqueue_loop(where, 1, [signal, count = jobs.size()](std::size_t /*begin*/, std::size_t /*end*/) {
      signal.raise(count);
    });
  }

  F f_;
  unsigned threads_;
};

}  // inline namespace

template <class F>
inline constexpr bool detail::signals_its_end<per_block<F>> = true;

}  // namespace tasuki
