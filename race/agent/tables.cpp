#include "agent/tables.hpp"

#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "agent/modules.hpp"
#include "agent/pages.hpp"
#include "agent/streams.hpp"

extern "C" const unsigned char tasuki_race_hand_over[];  // NOLINT(modernize-avoid-c-arrays): from images.S

namespace tasuki::race {
namespace {

struct context_tables {
  std::multimap<std::size_t, std::unique_ptr<launch_table>, std::greater<>> spare;  // by capacity
  std::size_t made = 0;
  bool is_prepared = false;
};

struct all_tables {
  std::mutex preparing;
  std::mutex guard;
  std::map<CUcontext, context_tables> by_context;
};

all_tables& tables() {
  static auto* const all = new all_tables;
  return *all;
}

/// Its callers make own calls.
CUkernel hand_over_kernel() {
  static CUkernel kernel = [] {
    CUlibrary library = nullptr;
    CUkernel found = nullptr;
    if (cuLibraryLoadData(&library, tasuki_race_hand_over, nullptr, nullptr, 0, nullptr, nullptr, 0) ==
        CUDA_SUCCESS)
      cuLibraryGetKernel(&found, library, "hand_over");
    return found;
  }();
  return kernel;
}

}  // namespace

void launch_table::prepare(CUcontext context) {
  const auto is_prepared = [&] {
    const std::lock_guard lock(tables().guard);
    return tables().by_context[context].is_prepared;
  };
  if (is_prepared()) return;
  const std::lock_guard one_at_a_time(tables().preparing);
  if (is_prepared()) return;

  const own_calls ours;
  CUstream stream = nullptr;
  Sanitizer_StreamHandle unique = nullptr;
  if (cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS) {
    sanitizerGetStreamHandle(context, stream, &unique);
    if (const ptr first = take(context, unique)) {
      CUmodule module = nullptr;
      CUfunction patched = nullptr;
      if (cuModuleLoadData(&module, tasuki_race_hand_over) == CUDA_SUCCESS && patch(context, module) &&
          cuModuleGetFunction(&patched, module, "warm_up") == CUDA_SUCCESS) {
        std::array<void*, 1> arguments{static_cast<void*>(&first->on_device_)};
        cuLaunchKernel(patched, 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr);
      }
      if (first->hand_over(stream)) cuStreamSynchronize(stream);
    }
    cuStreamDestroy(stream);
  }
  const std::lock_guard lock(tables().guard);
  tables().by_context[context].is_prepared = true;
}

void launch_table::forget(CUcontext context) {
  const std::lock_guard lock(tables().guard);
  tables().by_context.erase(context);
}

launch_table::ptr launch_table::take(CUcontext context, Sanitizer_StreamHandle stream) {
  std::unique_lock lock(tables().guard);
  context_tables& own = tables().by_context[context];
  if (!own.spare.empty()) return ptr(own.spare.extract(own.spare.begin()).mapped().release());
  if (own.made == max_tables) return nullptr;
  std::unique_ptr<launch_table> made(
      new launch_table(context, std::max(least_entries, most_entries / ++own.made)));
  lock.unlock();
  return ptr(made->allocate(stream) ? made.release() : nullptr);
}

/// One whose result has not come may still be written, so its memory is left to the context.
void launch_table::give_back::operator()(launch_table* table) const {
  std::unique_ptr<launch_table> owned(table);
  if (!table->has_arrived()) return;
  table->on_host_->done = 0;
  const std::lock_guard lock(tables().guard);
  tables().by_context[table->context_].spare.emplace(table->capacity_, std::move(owned));
}

bool launch_table::allocate(Sanitizer_StreamHandle stream) {
  const std::size_t entry_bytes = capacity_ * sizeof(table::entry);
  const std::size_t device_bytes =
      sizeof(table::header) + entry_bytes + (2 * capacity_ * sizeof(std::uint64_t));
  if (sanitizerAlloc(context_, &on_device_, device_bytes) != SANITIZER_SUCCESS) return false;
  // The driver packs pinned blocks, and the pages of the program's own may be protected.
  constexpr std::size_t margin = page_guard::page_bytes;
  void* pinned = nullptr;
  if (sanitizerAllocHost(context_, &pinned, sizeof(table::result) + entry_bytes + (2 * margin)) !=
      SANITIZER_SUCCESS) {
    sanitizerFree(context_, on_device_);
    return false;
  }
  on_host_ = new (static_cast<std::byte*>(pinned) + margin) table::result{};
  on_host_->given.capacity = capacity_;
  return sanitizerMemset(on_device_, 0, device_bytes, stream) == SANITIZER_SUCCESS &&
         sanitizerMemcpyHostToDeviceAsync(on_device_, &on_host_->given, sizeof capacity_, stream) ==
             SANITIZER_SUCCESS;
}

bool launch_table::attach(const Sanitizer_LaunchData& launch, const kernel_code& code) {
  if (!code.marked.empty()) {
    table::marks& marks = on_host_->given.marked;
    marks = {};
    for (const std::uint32_t each : code.marked)
      marks.bits[each % table::marks::count / 32] |= 1U << (each % 32);
    std::uint64_t bytes = 0;
    if (sanitizerGetFunctionPcAndSize(launch.module, launch.functionName, &marks.code, &bytes) !=
            SANITIZER_SUCCESS ||
        sanitizerMemcpyHostToDeviceAsync(on_device_, &on_host_->given, sizeof(table::setup), launch.hStream) !=
            SANITIZER_SUCCESS)
      return false;
  }
  return sanitizerSetLaunchCallbackData(launch.hLaunch, launch.function, launch.hStream, on_device_) ==
         SANITIZER_SUCCESS;
}

bool launch_table::hand_over(CUstream stream) {
  const own_calls ours;
  std::array<void*, 2> arguments{static_cast<void*>(&on_device_), static_cast<void*>(&on_host_)};
  const auto blocks = static_cast<unsigned>(std::clamp<std::size_t>(capacity_ / 512, 2, 64));
  return cuLaunchKernel(reinterpret_cast<CUfunction>(hand_over_kernel()), blocks, 1, 1, 256, 1, 1, 0, stream,
                        arguments.data(), nullptr) == CUDA_SUCCESS;
}

bool launch_table::has_arrived() const noexcept { return std::atomic_ref(on_host_->done).load() != 0; }

footprint launch_table::read(const kernel_code& code) const {
  return footprint_of({reinterpret_cast<const table::entry*>(on_host_ + 1),
                       std::min<std::size_t>(on_host_->entries, capacity_)},
                      code, on_host_->had_system_atomic != 0);
}

}  // namespace tasuki::race
