#pragma once

#include <algorithm>
#include <cstddef>
#include <tasuki/detail/null_function.hpp>
#include <tasuki/device_span.hpp>
#include <tasuki/stream.hpp>
#include <type_traits>
#include <utility>

namespace tasuki {

namespace detail {

/// For the function of a `for_each` or `per_block`.
template <class F>
void check_device_function(const F& f, const char* call) {
  static_assert(!std::is_pointer_v<F>,
                "a kernel cannot call a function by its host address: wrap it in a TASUKI_HOST_DEVICE lambda");
  refuse_null(f, call);
}

/// Enqueues `call(f, i)` for each index.
template <class F, class Call>
void for_each_on_cpu(stream where, std::size_t count, F f, Call call) {
#ifdef __CUDACC_EXTENDED_LAMBDA__
  if constexpr (__nv_is_extended_device_lambda_closure_type(F)) {
    throw_unsupported("a __device__ lambda cannot run on the CPU backend; use TASUKI_HOST_DEVICE");
  } else
#endif
  {
    enqueue_loop(where, count, [f = std::move(f), call = std::move(call)](std::size_t begin, std::size_t end) {
      for (std::size_t i = begin; i != end; ++i) call(f, i);
    });
  }
}

#ifdef __CUDACC__
template <class F>
__global__ void for_each_kernel(std::size_t count, F f) {
  const std::size_t stride = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) f(i);
}
#endif

}  // namespace detail

// The two compilers' versions differ, so they must not share a linker symbol.
#ifdef __CUDACC__
inline namespace with_nvcc {
#else
inline namespace without_nvcc {
#endif

/// Enqueues `f(i)` for each `i` below `count`, in any order and in parallel, on a copy of `f`. That is a
/// lambda or a struct, not a named function.
///
/// On a GPU this is a kernel, so nvcc must have compiled the call; otherwise it throws `unsupported`. On the
/// CPU backend it runs on oneTBB, and an exception from `f` is a device fault. Mark a portable lambda
/// `TASUKI_HOST_DEVICE` and give the enclosing body typed parameters: nvcc allows no `auto` there.
///
/// `f` may call a `constexpr` function of its arguments, such as `std::max`. But if that function reads a
/// global table or calls one that is not `constexpr`, the kernel faults or leaves it out, and nvcc gives no
/// warning. Capture such a table by value.
///
/// With nvcc 13.0, a lambda that captures an enclosing lambda's `[x = value]` fails its job with "invalid
/// device function". Pass `x` to a named function instead.
template <class F>
void for_each(stream where, std::size_t count, F f) {
  detail::check_device_function(f, "for_each");
  if (where.backend() == backend_kind::cuda) {
#ifdef __CUDACC__
    constexpr std::size_t block = 256;
    constexpr std::size_t max_blocks = std::size_t{1} << 20;
    if (count == 0) return;
    const auto blocks = static_cast<unsigned>(std::min((count - 1) / block + 1, max_blocks));
    detail::for_each_kernel<<<blocks, block, 0, where>>>(count, f);
    return;
#else
    detail::throw_unsupported("for_each runs on a GPU only where nvcc compiled the call");
#endif
  }
  detail::for_each_on_cpu(where, count, std::move(f), [](const auto& each, std::size_t i) { each(i); });
}

}  // inline namespace
}  // namespace tasuki
