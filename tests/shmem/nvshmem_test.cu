// tasuki::shmem on NVSHMEM, in processes that share one GPU and talk over loopback. Only they make runtimes,
// since a forked child can use neither CUDA nor tasuki once its parent has.

#include <nvshmem.h>

#include <tasuki/tasuki.hpp>

#include "../../examples/migration/11_remote_atomics/processes.hpp"
#include "shmem/scenarios.hpp"

namespace tasuki::testing {
namespace {

using namespace std::chrono_literals;

struct process {
  runtime& rt;
  int rank;
  int size;
  example::mailbox<shmem::unique_id>& mail;

  [[nodiscard]] shmem::unique_id id() const {
    return mail.share(rank, [] { return shmem::make_unique_id(); });
  }
  [[nodiscard]] shmem::world join(const shmem::options& settings = {.timeout = 30s}) const {
    return {rt, id(), rank, size, settings};
  }
};

/// Each process must also exit cleanly.
void in_processes(int size, const std::function<void(const process&)>& work) {
  auto& mail = example::mailbox<shmem::unique_id>::make();
  const int worst = example::in_processes(size, [&](int rank) -> int {
    try {
      runtime rt;
      if (rt.backend() != backend_kind::cuda) return example::skipped;
      work({rt, rank, size, mail});
    } catch (const std::exception& why) {
      ADD_FAILURE() << "process " << rank << ": " << why.what();
    }
    return ::testing::Test::HasFailure() ? 1 : 0;
  });
  if (worst == example::skipped) GTEST_SKIP() << "skipped: this test needs a GPU";
  EXPECT_EQ(worst, 0);
}

errc code_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const error& thrown) {
    return static_cast<errc>(thrown.code().value());
  }
  return {};
}

__global__ void add_to_all(device_span<int> words) {
  for (int rank = 0; rank != nvshmem_n_pes(); ++rank) nvshmem_int_atomic_add(&words[threadIdx.x % 2], 1, rank);
}

void expect_own_kernel_to_mix_with_atomics(runtime& rt, shmem::world& world) {
  const auto words = world.make_buffer<int>(2);
  std::ranges::fill(words.host_write(), 5);
  auto window = world.open(words);
  EXPECT_EQ(rt.with(reads(words)).try_lease().error(), errc::busy);
  for (int round = 0; round != 10; ++round) {
    rt.with(window.access()).launch([](stream s, auto all) { add_to_all<<<64, 128, 0, s>>>(all); });
    window.at(next_rank(world), 1).add(3);
  }
  EXPECT_EQ(code_of([&] { window.at(world.size(), 0).inc(); }), errc::invalid_argument);
  EXPECT_EQ(code_of([&] { window.at(0, 2).inc(); }), errc::invalid_argument);
  window.close();
  const int each = 5 + (10 * 64 * 64 * world.size());
  EXPECT_TRUE(std::ranges::equal(words.host_read(), std::array{each, each + 30}));
}

class nvshmem_world : public ::testing::TestWithParam<int> {};

TEST_P(nvshmem_world, is_exact) {
  in_processes(GetParam(), [](const process& self) {
    shmem::world world = self.join();
    EXPECT_EQ(world.rank(), self.rank);
    EXPECT_EQ(world.size(), self.size);
    [&]<class... Types>(std::type_identity<std::tuple<Types...>>) {
      (expect_each_atomic<Types>(world), ...);
    }(std::type_identity<
        std::tuple<int, unsigned, long, unsigned long, long long, unsigned long long, float, double>>());
    expect_each_ticket_once(world, 16, 50);
    expect_own_kernel_to_mix_with_atomics(self.rt, world);
    EXPECT_EQ(code_of([&] { static_cast<void>(world.make_buffer<char>(std::size_t{1} << 40)); }),
              errc::out_of_memory);
  });
}

INSTANTIATE_TEST_SUITE_P(processes, nvshmem_world, ::testing::Values(1, 2, 4),
                         ::testing::PrintToStringParamName());

TEST(nvshmem, stands_alone_without_a_launcher_and_starts_once) {
  in_processes(1, [](const process& self) {
    EXPECT_EQ(code_of([&] { const shmem::world bad(self.rt, {}, 0, 1); }), errc::invalid_argument);
    {
      shmem::world world(self.rt);
      EXPECT_EQ(world.size(), 1);
      expect_each_atomic<int>(world);
    }
    EXPECT_EQ(code_of([&] { const shmem::world again(self.rt); }), errc::unsupported);
  });
}

TEST(nvshmem, refuses_the_cpu_backend) {
  const auto is_refused = [](int) {
    runtime rt({.backend = backend_kind::cpu});
    return code_of([&] { const shmem::world world(rt); }) == errc::unsupported ? 0 : 1;
  };
  EXPECT_EQ(example::in_processes(1, is_refused), 0);
}

TEST(nvshmem, refuses_what_would_crash_it_and_can_start_afterwards) {
  in_processes(1, [](const process& self) {
    setenv("NVSHMEM_BOOTSTRAP_UID_PLUGIN", "there_is_no_such_plugin.so", 1);
    EXPECT_EQ(code_of([&] { static_cast<void>(self.id()); }), errc::unsupported);
    unsetenv("NVSHMEM_BOOTSTRAP_UID_PLUGIN");
    setenv("NVSHMEM_BOOTSTRAP", "nonsense", 1);
    EXPECT_EQ(code_of([&] { const shmem::world bad(self.rt); }), errc::unsupported);
    unsetenv("NVSHMEM_BOOTSTRAP");

    const shmem::unique_id id = self.id();
    EXPECT_EQ(code_of([&] { const shmem::world bad(self.rt); }), errc::invalid_argument);
    EXPECT_EQ(code_of([&] { const shmem::world bad(self.rt, id, 2, 2); }), errc::invalid_argument);
    shmem::world world(self.rt, id, 0, 1);
    expect_each_atomic<int>(world);
  });
}

TEST(nvshmem, survives_a_start_that_fails) {
  in_processes(1, [](const process& self) {
    setenv("NVSHMEM_BOOTSTRAP_TWO_STAGE", "1", 1);  // it then stops halfway, and reports success
    EXPECT_EQ(code_of([&] { const shmem::world world(self.rt); }), errc::unsupported);
    EXPECT_EQ(self.rt.make_buffer<int>(1).host_read()[0], 0);
  });
}

TEST(nvshmem, survives_a_heap_that_does_not_fit) {
  const auto join = [](const process& self, std::size_t bytes) {
    return code_of([&] { static_cast<void>(self.join({.heap_bytes = bytes})); });
  };
  in_processes(2,
               [&](const process& self) { EXPECT_EQ(join(self, std::size_t{1} << 44), errc::out_of_memory); });
  for (const std::size_t mib : {256U, 512U}) {
    in_processes(1, [&](const process& self) {
      setenv("NVSHMEM_DISABLE_CUDA_VMM", "1", 1);
      setenv("NVSHMEM_SYMMETRIC_SIZE", "0.25G", 1);
      EXPECT_EQ(join(self, mib << 20), mib == 256 ? errc{} : errc::out_of_memory);
    });
  }
}

TEST(nvshmem, gives_up_on_a_process_that_never_starts) {
  in_processes(1, [](const process& self) {
    EXPECT_EQ(code_of([&] { const shmem::world world(self.rt, self.id(), 0, 2, {.timeout = 1s}); }),
              errc::timed_out);
  });
}

TEST(nvshmem, gives_up_on_a_process_that_dies) {
  in_processes(2, [](const process& self) {
    shmem::world world = self.join({.timeout = 5s});
    const auto data = world.make_buffer<int>(1);
    auto window = world.open(data);
    if (self.rank == 1) std::_Exit(0);
    EXPECT_EQ(code_of([&] { window.close(); }), errc::timed_out);
    EXPECT_EQ(code_of([&] { static_cast<void>(data.host_read()); }), errc::dependency_failed);
  });
}

TEST(nvshmem, keeps_a_buffer_that_outlives_the_world) {
  in_processes(2, [](const process& self) {
    buffer<int> kept;
    {
      shmem::world world = self.join();
      kept = world.make_buffer<int>(1);
      world.open(kept).at(next_rank(world), 0).add(42);
    }
    EXPECT_EQ(kept.host_read()[0], 42);
  });
}

}  // namespace
}  // namespace tasuki::testing
