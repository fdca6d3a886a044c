// The CUDA backend on a device other than the first, against a mock. `second_gpu` asks the same of real ones.

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <stdexcept>
#include <tasuki/tasuki.hpp>
#include <thread>

#include "backend/cuda/compat.hpp"
#include "mock_cuda.hpp"
#include "support/child.hpp"

namespace tasuki::testing {
namespace {

using bytes = device_span<unsigned char>;
using mock_cuda::current_device;
using mock_cuda::make_current;
using mock_cuda::take_calls_on;

void set_all(stream s, bytes to, int value) { cudaMemsetAsync(to.data(), value, to.size(), s); }

auto setter(int value) {
  return [value](stream s, bytes to) { set_all(s, to, value); };
}

bool holds_only(const buffer<unsigned char>& data, int value) {
  return std::ranges::all_of(data.host_read(), [&](int each) { return each == value; });
}

void use_each_verb(runtime& rt) {
  for (const auto where :
       {placement::mirrored, placement::device, placement::mapped, placement::managed, placement::evictable}) {
    const auto data = rt.make_buffer<unsigned char>(1000, {.placement = where});
    std::ranges::fill(data.host_write(), 1);
    rt.with(writes(data)).launch(setter(2));
    EXPECT_TRUE(holds_only(data, 2));
    rt.with(writes(data)).submit(setter(3));
    rt.with(writes(data)).on_host([](std::span<unsigned char> all) { std::ranges::fill(all, all[0] + 1); });
    EXPECT_TRUE(holds_only(data, 4));
  }
}

void use_a_batch(runtime& rt) {
  struct item {
    bytes first, second;
  };
  const batch_kind<item> kind(rt, [](stream s, batch<item> jobs) {
    for (const item& each : jobs) set_all(s, each.first, each.second[0]);
  });
  const auto first = rt.make_buffer<unsigned char>(64);
  const auto second = rt.make_buffer<unsigned char>(64);
  for (const bool queued : {false, true}) {
    std::ranges::fill(first.host_write(), 0);
    std::ranges::fill(second.host_write(), 5);
    const auto call = rt.with(writes(first), writes(second));
    (queued ? call.submit(kind()) : call.launch(kind())).wait();
    EXPECT_TRUE(holds_only(first, 5));
  }
}

void use_a_graph(runtime& rt) {
  const graph replayed(rt, set_all, {.max_cached = 1});
  const auto data = rt.make_buffer<unsigned char>(64);
  for (const int value : {6, 6, 7}) rt.with(writes(data)).launch(replayed(value)).wait();
}

void use_objects_of_a_stream(runtime& rt) {
  struct handle {
    explicit handle(stream) { cudaMalloc(&memory, 64); }
    handle(const handle&) = delete;
    handle& operator=(const handle&) = delete;
    ~handle() { cudaFree(memory); }
    void* memory = nullptr;
  };
  const per_stream<handle> handles(rt);
  rt.with().launch([&](stream s) { EXPECT_NE(handles[s].memory, nullptr); });
}

void use_foreign_objects(runtime& rt) {
  void* memory = nullptr;
  cudaEvent_t event = nullptr;
  rt.with().launch([&](stream) {
    cudaMalloc(&memory, 64);
    cudaEventCreateWithFlags(&event, 0);
  });
  const auto adopted = rt.adopt(static_cast<unsigned char*>(memory), 64, nullptr);
  rt.make_stream_wait(nullptr,
                      rt.with(writes(adopted)).after(rt.follow_event(event)).launch_on(nullptr, setter(8)));
  EXPECT_TRUE(holds_only(adopted, 8));
  rt.with(writes(adopted)).launch([&](stream, bytes) { cudaFree(memory); });
}

void use_a_body_that_throws(runtime& rt) {
  const auto refuse = [](stream) { throw std::runtime_error("no"); };
  for (int i = 0; i != 2; ++i) EXPECT_THROW(rt.with().launch(refuse), std::runtime_error);
}

/// Each step on a new thread that starts with `callers` current, and must end so.
void use_everything(const options& settings, std::optional<int> callers) {
  const auto on_new_thread = [&](auto step) {
    std::thread([&] {
      make_current(callers);
      step();
      EXPECT_EQ(current_device(), callers);
    }).join();
  };
  std::optional<runtime> rt;
  on_new_thread([&] { rt.emplace(settings); });
  EXPECT_EQ(rt->device_name(), "mock " + std::to_string(settings.device));
  for (const auto use : {use_each_verb, use_a_batch, use_a_graph, use_objects_of_a_stream, use_foreign_objects,
                         use_a_body_that_throws}) {
    on_new_thread([&] { use(*rt); });
  }
  on_new_thread([&] { rt->trim(); });
  on_new_thread([&] { rt.reset(); });
}

class two_devices : public ::testing::Test {
 protected:
  void SetUp() override {
    take_calls_on(0);
    take_calls_on(1);
  }

  static options on(int device) { return {.backend = backend_kind::cuda, .device = device}; }

  static void expect_all_work_on(int device) {
    EXPECT_EQ(take_calls_on(1 - device), std::set<std::string>{});
    const auto calls = take_calls_on(device);
    for (const char* name :
         {"cuEventRecord", "cudaEventQuery", "cudaMemcpyAsync", "cudaMemPrefetchAsync", "cuGraphLaunch",
          "cudaStreamWaitEvent", "cudaFree", "cuMemCreate", "cudaStreamDestroy"}) {
      EXPECT_TRUE(calls.contains(name)) << name;
    }
    EXPECT_EQ(calls.contains("cudaMemcpyBatchAsync"), detail::cuda::compat::has_batched_copies);
  }
};

TEST_F(two_devices, a_driver_without_green_contexts_refuses_to_reserve_multiprocessors) {
  try {
    const runtime rt({.backend = backend_kind::cuda, .device = 1, .urgent_multiprocessors = 8});
    ADD_FAILURE() << "it was accepted";
  } catch (const error& refused) {
    EXPECT_EQ(refused.code(), errc::unsupported);
    EXPECT_NE(std::string(refused.what()).find("urgent_multiprocessors"), std::string::npos);
  }
}

TEST_F(two_devices, a_driver_that_cannot_preload_refuses_only_that) {
  runtime rt(on(1));
  const auto find = [](void** /*function*/, const void* /*kernel*/) { return 0; };
  for (const bool whole_module : {false, true}) {
    try {
      detail::preload(rt, nullptr, find, whole_module);
      ADD_FAILURE() << "it was accepted";
    } catch (const error& refused) {
      EXPECT_EQ(refused.code(), errc::unsupported);
      EXPECT_NE(std::string(refused.what()).find("the driver lacks cuFuncLoad"), std::string::npos);
    }
  }
  use_each_verb(rt);
}

TEST_F(two_devices, new_threads_use_the_second_without_touching_the_first) {
  use_everything(on(1), std::nullopt);
  expect_all_work_on(1);
}

TEST_F(two_devices, a_thread_that_is_on_the_other_one_stays_there) {
  for (const int device : {0, 1}) {
    use_everything(on(device), 1 - device);
    expect_all_work_on(device);
  }
}

// The second cannot use registered memory at its host address, as under WSL2.
TEST_F(two_devices, checking_mode_stays_on_its_own_and_registers_memory_only_where_that_works) {
  for (const int device : {0, 1}) {
    options settings = on(device);
    settings.jitter_seed = 1;
    use_everything(settings, device == 0 ? std::optional(0) : std::nullopt);
    EXPECT_EQ(take_calls_on(1 - device), std::set<std::string>{});
    EXPECT_EQ(take_calls_on(device).contains("cudaHostRegister"), device == 0);
  }
}

TEST_F(two_devices, the_kernels_are_loaded_once_but_a_failure_is_tried_again) {
  const auto three_runtimes = [] {
    const auto start_with_jitter = [](int device) {
      options settings = on(device);
      settings.jitter_seed = 1;
      const runtime rt(settings);
    };
    mock_cuda::refuse_next_load();
    EXPECT_THROW(start_with_jitter(0), error);
    take_calls_on(0);
    for (const int device : {1, 0}) {
      start_with_jitter(device);
      EXPECT_EQ(take_calls_on(device).contains("cuLibraryLoadData"), device == 1);
    }
  };
  TASUKI_EXPECT_IN_CHILD(three_runtimes);  // which has loaded nothing
}

TEST_F(two_devices, a_copy_and_after_cross_between_them) {
  runtime first(on(0));
  runtime second(on(1));
  const auto from = first.make_buffer<unsigned char>(1000, {.placement = placement::device});
  const auto to = second.make_buffer<unsigned char>(1000, {.placement = placement::device});
  const job written = first.with(writes(from)).submit([](stream s, bytes all) {
    EXPECT_EQ(current_device(), 0);
    set_all(s, all, 9);
  });
  second.with().after(written).submit([](stream) { EXPECT_EQ(current_device(), 1); }).wait();
  second.with(overwrites(to)).submit_copy_from(from);
  EXPECT_TRUE(holds_only(to, 9));
  const auto calls = take_calls_on(1);
  EXPECT_TRUE(calls.contains("access to a peer") && calls.contains("cudaMemcpyPeerAsync"));
  EXPECT_EQ(first.stats().pinned.peak, 0U);
}

TEST_F(two_devices, one_follows_the_others_job_by_its_event) {
  runtime first(on(0));
  runtime second(on(1));
  mock_cuda::stall(0);
  const job earlier = first.with().launch([](stream) {});
  mock_cuda::take_trail();
  const job later = second.with().after(earlier).launch([](stream) {});
  EXPECT_EQ(mock_cuda::take_trail(), std::vector<std::string>{"wait own"});
  EXPECT_FALSE(earlier.done());
  mock_cuda::stall(std::nullopt);
  later.wait();
}

TEST_F(two_devices, memory_of_the_other_one_is_not_adopted) {
  runtime second(on(1));
  void* memory = nullptr;
  make_current(0);
  cudaMalloc(&memory, 64);
  EXPECT_THROW(static_cast<void>(second.adopt(static_cast<char*>(memory), 64, nullptr)), error);
  cudaFree(memory);
}

}  // namespace
}  // namespace tasuki::testing
