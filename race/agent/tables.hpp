#pragma once

#include <sanitizer.h>

#include <memory>

#include "race/kernel_code.hpp"

namespace tasuki::race {

/// A table on the device, with room on the host for its result. It serves one launch at a time.
class launch_table {
 public:
  struct give_back {
    void operator()(launch_table* table) const;
  };
  using ptr = std::unique_ptr<launch_table, give_back>;

  /// The `n`th table of a context holds an `n`th of the first one's entries, but no fewer than the least.
  static constexpr std::size_t most_entries = std::size_t{1} << 17;
  static constexpr std::size_t least_entries = 1024;
  static constexpr std::size_t max_tables = 2048;

  /// The largest that is free, for work that is about to go on that stream. Null if there is none.
  static ptr take(CUcontext context, Sanitizer_StreamHandle stream);
  /// The first launch of a patched kernel, and of our own, sets things up that later ones on any stream wait
  /// for. So they are made before the program can have held up a stream.
  static void prepare(CUcontext context);
  /// None of its tables may be in use.
  static void forget(CUcontext context);

  /// Makes the launch fill this table.
  [[nodiscard]] bool attach(const Sanitizer_LaunchData& launch, const kernel_code& code);
  /// Enqueues the kernel that brings the result to the host. Not within another callback.
  [[nodiscard]] bool hand_over(CUstream stream);

  // These call nothing of CUDA's.
  [[nodiscard]] CUcontext context() const noexcept { return context_; }
  [[nodiscard]] bool has_arrived() const noexcept;
  [[nodiscard]] bool overflowed() const noexcept { return on_host_->entries > capacity_; }
  [[nodiscard]] footprint read(const kernel_code& code) const;

 private:
  launch_table(CUcontext context, std::size_t capacity) noexcept : context_(context), capacity_(capacity) {}
  bool allocate(Sanitizer_StreamHandle stream);

  CUcontext context_;
  std::size_t capacity_;
  void* on_device_ = nullptr;
  table::result* on_host_ = nullptr;
};

}  // namespace tasuki::race
