#pragma once

// Error checks and owners for the hand-written baselines. Failures throw `std::runtime_error`.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <source_location>
#include <string>

namespace bench {

void check_cuda(cudaError_t status, std::source_location where = std::source_location::current());

/// Starts the first GPU and gives its name. The error says what is missing if there is none.
std::string open_gpu();

/// A stream that does not synchronise with stream 0. Thread-safe.
class plain_stream {
 public:
  plain_stream();

  /// One with the highest priority that the device has.
  static plain_stream urgent();

  [[nodiscard]] cudaStream_t get() const noexcept { return stream_.get(); }

  /// Waits for the stream's work, and throws if that or any launch of the calling thread failed.
  void drain() const;

 private:
  explicit plain_stream(int priority);

  std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> stream_;
};

using plain_event = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;
plain_event make_event();

template <class T>
using cuda_memory = std::unique_ptr<T, cudaError_t (*)(void*)>;

/// Both give zeroed bytes, ready for any stream.
void* allocate_device(std::size_t bytes);
void* allocate_pinned(std::size_t bytes);

template <class T>
cuda_memory<T> make_device(std::size_t count = 1) {
  return {static_cast<T*>(allocate_device(count * sizeof(T))), cudaFree};
}

template <class T>
cuda_memory<T> make_pinned(std::size_t count) {
  return {static_cast<T*>(allocate_pinned(count * sizeof(T))), cudaFreeHost};
}

/// One value from device memory that no kernel is writing.
template <class T>
T download(const T* source) {
  T value{};
  check_cuda(cudaMemcpy(&value, source, sizeof(T), cudaMemcpyDeviceToHost));
  return value;
}

}  // namespace bench
