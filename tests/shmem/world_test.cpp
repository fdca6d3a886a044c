// The logic of tasuki::shmem, with threads for processes. nvshmem_test.cu has the real thing.

#include <pthread.h>

#include "shmem/scenarios.hpp"
#include "shmem/thread_fabric.hpp"
#include "support/support.hpp"

namespace tasuki::testing::world_test {
namespace {

errc error_of_reading(const buffer<word>& symmetric) {
  return code_of([&] { contents(symmetric); });
}

TEST(world, does_each_atomic_in_the_order_of_the_calls) {
  on_ranks(3, [](rank_on_thread& self) {
    shmem::world world = self.join();
    EXPECT_EQ(world.rank(), self.rank);
    EXPECT_EQ(world.size(), 3);
    expect_each_atomic<int>(world);
    expect_each_atomic<std::uint64_t>(world);
    expect_each_atomic<float>(world);
    expect_each_atomic<double>(world);
  });
}

TEST(world, gives_each_ticket_once) {
  for (const int size : {1, 4}) {
    on_ranks(size, [](rank_on_thread& self) {
      shmem::world world = self.join();
      expect_each_ticket_once(world, 4, 10);
    });
  }
}

TEST(world, opens_only_after_every_process_has_ended_its_local_work) {
  on_ranks(2, [](rank_on_thread& self) {
    shmem::world world = self.join();
    const auto data = world.make_buffer<word>(2);
    const gate slow;
    std::jthread opener;
    if (self.rank == 1) {
      self.rt.with(overwrites(data)).launch([&](stream s, words all) {
        slow.hold(s);
        fill(s, all, 100);
      });
      opener = std::jthread([&] {
        EXPECT_TRUE(blocked_threads(self.rt, 1));
        slow.open();
      });
    }
    auto window = world.open(data);
    if (self.rank == 0) window.at(1, 0).add(5).wait();
    window.close();
    EXPECT_EQ(contents(data), (self.rank == 1 ? std::vector<word>{105, 100} : std::vector<word>{0, 0}));
  });
}

TEST(world, keeps_local_work_off_an_open_buffer) {
  on_ranks(2, [](rank_on_thread& self) {
    shmem::world world = self.join();
    const auto data = world.make_buffer<word>(1, "votes");
    auto window = world.open(data);
    EXPECT_EQ(self.rt.with(reads(data)).try_lease().error(), errc::busy);
    EXPECT_EQ(error_of_reading(data), errc::would_deadlock);
    EXPECT_TRUE(contains(self.rt.dump(), "a write open at"));
    EXPECT_EQ(code_of([&] { static_cast<void>(self.rt.with(window.access()).lease()); }), errc::unsupported);

    const std::jthread reader([&] { EXPECT_TRUE(all_equal(data, 7)); });
    EXPECT_TRUE(blocked_threads(self.rt, 1));
    window.at(next_rank(world), 0).add(3).wait();
    world.barrier();
    window.at(next_rank(world), 0).add(4);
    window.close();
  });
}

TEST(world, drops_a_host_copy_from_before_the_window) {
  on_ranks(1, [](rank_on_thread& self) {
    shmem::world world = self.join();
    const auto data = world.make_buffer<word>(1);
    {
      const gate slow;
      self.rt.with(writes(data)).launch(slow.body());
      EXPECT_EQ(self.rt.with(reads(data)).try_lease().error(), errc::busy);  // its copy is kept for the next
    }
    world.open(data).at(0, 0).set(9);
    EXPECT_TRUE(all_equal(data, 9));
  });
}

TEST(world, orders_a_job_on_the_window_among_the_atomics) {
  on_ranks(1, [](rank_on_thread& self) {
    shmem::world world = self.join();
    const auto data = world.make_buffer<word>(4);
    auto window = world.open(data.slice(2, 2));
    window.at(0, 1).set(10);
    self.rt.with(window.access()).submit([](stream s, words all) { add(s, all, 1); });
    EXPECT_EQ(window.at(0, 1).fetch_add(5).get(), 11U);
    window.close();
    EXPECT_EQ(contents(data), (std::vector<word>{0, 0, 1, 16}));
  });
}

TEST(world, refuses_bad_arguments_and_goes_on) {
  on_ranks(2, [](rank_on_thread& self) {
    EXPECT_EQ(code_of([&] { static_cast<void>(self.join({.heap_bytes = 0})); }), errc::invalid_argument);
    EXPECT_EQ(code_of([&] { static_cast<void>(self.join({.timeout = 0s})); }), errc::invalid_argument);
    shmem::world world = self.join();
    EXPECT_EQ(code_of([&] { static_cast<void>(world.make_buffer<word>(SIZE_MAX)); }), errc::invalid_argument);
    EXPECT_EQ(code_of([&] { static_cast<void>(world.make_buffer<word>(1025)); }), errc::out_of_memory);
    for (const buffer<word>& other : {buffer<word>(), self.rt.make_buffer<word>(1)})
      EXPECT_EQ(code_of([&] { static_cast<void>(world.open(other)); }), errc::invalid_argument);
    world.open(world.make_buffer<word>(0)).close();

    const auto data = world.make_buffer<word>(2);
    auto window = world.open(data);
    const auto text_at = [&](int rank, std::size_t index) {
      return text_of([&] { static_cast<void>(window.at(rank, index)); });
    };
    EXPECT_TRUE(contains(text_at(2, 0), "there is no process 2"));
    EXPECT_TRUE(contains(text_at(-1, 0), "there is no process -1"));
    EXPECT_TRUE(contains(text_at(0, 2), "index 2 is out of range"));

    const auto kept = window.at(0, 0);
    const auto stale = self.rt.with(window.access());
    window.close();
    window.close();
    EXPECT_FALSE(window);
    EXPECT_EQ(code_of([&] { kept.inc(); }), errc::invalid_argument);
    EXPECT_TRUE(contains(text_of([&] { stale.launch(nothing); }), "the window was closed"));
    EXPECT_EQ(code_of([] { static_cast<void>(shmem::window<word>().at(0, 0)); }), errc::invalid_argument);
    EXPECT_TRUE(all_equal(data, 0));
  });
}

TEST(world, refuses_a_heap_that_differs_or_does_not_fit) {
  on_ranks(2, [](rank_on_thread& self) {
    const std::size_t bytes = self.rank == 0 ? 256 : 512;
    EXPECT_EQ(code_of([&] { static_cast<void>(self.join({.heap_bytes = bytes})); }), errc::invalid_argument);
  });
  on_ranks(2, [](rank_on_thread& self) {
    const shmem::options for_one_alone{.heap_bytes = rank_on_thread::largest_heap};
    EXPECT_EQ(code_of([&] { static_cast<void>(self.join(for_one_alone)); }), errc::out_of_memory);
  });
}

TEST(world, tells_all_processes_that_their_calls_differ) {
  on_ranks(2, [](rank_on_thread& self) {
    shmem::world world = self.join();
    const bool first = self.rank == 0;
    const auto a = world.make_buffer<word>(2);
    const auto b = world.make_buffer<word>(2);
    const auto open = [&](const buffer<word>& which) { return code_of([&] { world.open(which).close(); }); };

    EXPECT_TRUE(contains(text_of([&] { static_cast<void>(world.make_buffer<word>(first ? 1 : 2)); }),
                         "is 4 in process 0, but 8 in process 1"));
    EXPECT_EQ(open(first ? a : b), errc::invalid_argument);
    EXPECT_EQ(open(first ? a : a.slice(0, 1)), errc::invalid_argument);
    EXPECT_EQ(first ? open(a) : code_of([&] { world.barrier(); }), errc::invalid_argument);
    EXPECT_EQ(open(first ? a : buffer<word>()), first ? errc::dependency_failed : errc::invalid_argument);
    EXPECT_EQ(open(a), errc{});
    EXPECT_TRUE(all_equal(a, 0));
  });
}

TEST(world, marks_every_copy_when_a_job_on_the_window_fails) {
  on_ranks(2, [](rank_on_thread& self) {
    shmem::world world = self.join();
    const auto data = world.make_buffer<word>(1);
    auto window = world.open(data);
    if (self.rank == 1)
      self.rt.with(window.access()).submit([](stream, words) { throw std::range_error("half"); });
    EXPECT_TRUE(contains(text_of([&] { window.close(); }), self.rank == 1 ? "half" : "failed in process 1"));
    EXPECT_EQ(error_of_reading(data), errc::dependency_failed);

    if (self.rank == 0) assign(data, 1);
    EXPECT_EQ(code_of([&] { world.open(data).close(); }), errc::dependency_failed);
    assign(data, 1);
    world.open(data).at(next_rank(world), 0).inc();
    EXPECT_TRUE(all_equal(data, 2));
  });
}

TEST(world, leaves_a_window_open_if_closing_would_deadlock) {
  on_ranks(1, [](rank_on_thread& self) {
    shmem::world world = self.join();
    const auto data = world.make_buffer<word>(1);
    const auto other = self.rt.make_buffer<word>(1);
    auto window = world.open(data);
    auto held = other.host_write();
    self.rt.with(window.access(), reads(other)).submit(nothing);
    EXPECT_EQ(code_of([&] { window.close(); }), errc::would_deadlock);
    held.release();
    window.at(0, 0).inc();
    window.close();
    EXPECT_TRUE(all_equal(data, 1));
  });
}

TEST(world, breaks_when_an_exception_ends_a_window) {
  on_ranks(2, [](rank_on_thread& self) {
    shmem::world world = self.join();
    const auto data = world.make_buffer<word>(1);
    const errc found = code_of([&] {
      auto window = world.open(data);
      self.meet();
      if (self.rank == 1) throw error(errc::cancelled, "the application's own");
      window.close();
    });
    EXPECT_EQ(found, self.rank == 1 ? errc::cancelled : errc::shut_down);
    EXPECT_EQ(error_of_reading(data), errc::dependency_failed);
    EXPECT_EQ(code_of([&] { world.barrier(); }), errc::shut_down);
  });
}

TEST(world, breaks_when_windows_close_in_different_orders) {
  on_ranks(2, [](rank_on_thread& self) {
    shmem::world world = self.join();
    const std::array data{world.make_buffer<word>(1), world.make_buffer<word>(1)};
    {
      std::array windows{world.open(data[0]), world.open(data[1])};
      EXPECT_EQ(code_of([&] { windows.at(static_cast<std::size_t>(self.rank)).close(); }),
                errc::invalid_argument);
    }
    for (const auto& each : data) EXPECT_EQ(error_of_reading(each), errc::dependency_failed);
  });
}

TEST(world, is_refused_everywhere_if_the_atomics_of_one_process_have_no_route) {
  for (const int first_cut_off : {0, 2}) {
    on_ranks(3, [&](rank_on_thread& self) {
      if (self.rank >= first_cut_off) self.routes = {.native = false, .transport = false};
      try {
        static_cast<void>(self.join());
        ADD_FAILURE() << "process " << self.rank << " joined";
      } catch (const error& refused) {
        EXPECT_EQ(refused.code(), errc::unsupported);
        EXPECT_TRUE(contains(refused.what(), "atomics of process " + std::to_string(first_cut_off)));
      }
      self.meet();
      EXPECT_EQ(self.stopped(), 3);
    });
  }
}

TEST(world, needs_only_one_route_for_its_atomics) {
  using routes = detail::atomic_routes;
  for (const routes each : {routes{true, false}, routes{false, true}, routes{true, true}}) {
    on_ranks(2, [&](rank_on_thread& self) {
      self.routes = each;
      EXPECT_EQ(self.join().size(), 2);
    });
  }
}

TEST(world, names_the_process_that_does_not_come) {
  on_ranks(2, [](rank_on_thread& self) {
    if (self.rank == 1) return;
    EXPECT_TRUE(contains(text_of([&] { static_cast<void>(self.join({.heap_bytes = 256, .timeout = 2s})); }),
                         "process 1 did not come within"));
  });
}

TEST(world, reuses_memory_once_every_process_is_done_with_it) {
  on_ranks(2, [](rank_on_thread& self) {
    shmem::world world = self.join({.heap_bytes = 512});
    std::array halves{world.make_buffer<word>(64), world.make_buffer<word>(64)};
    for (const auto& each : halves) assign(each, 7);
    halves.at(static_cast<std::size_t>(self.rank)) = {};
    EXPECT_EQ(code_of([&] { static_cast<void>(world.make_buffer<word>(64)); }), errc::out_of_memory);

    const gate slow;
    std::jthread opener;
    if (self.rank == 0) {
      self.rt.with(writes(halves[1])).launch([&](stream s, words all) {
        slow.hold(s);
        fill(s, all, 8);
      });
      halves[1] = {};
      opener = std::jthread([&] {
        EXPECT_TRUE(blocked_threads(self.rt, 1));
        slow.open();
      });
      halves[0] = {};
    }
    const auto again = world.make_buffer<word>(64);
    world.open(again).at(next_rank(world), 63).inc();
    EXPECT_EQ(std::ranges::count(again.host_read(), 0U), 63);
    if (self.rank == 1) {
      EXPECT_TRUE(all_equal(halves[0], 7));
    }
  });
}

TEST(world, breaks_when_a_thread_is_cancelled_while_it_waits_for_memory) {
  on_ranks(2, [](rank_on_thread& self) {
    shmem::world world = self.join({.heap_bytes = 256, .timeout = 15s});
    const auto make = [&] { return world.make_buffer<word>(64); };
    const gate slow;
    self.rt.with(writes(make())).launch([&](stream s, words) {
      if (self.rank == 0) slow.hold(s);
    });
    if (self.rank == 0) {
      std::jthread maker(make);
      EXPECT_TRUE(blocked_threads(self.rt, 1));
      pthread_cancel(maker.native_handle());
    } else {
      EXPECT_TRUE(contains(text_of(make), "process 0 has given up"));
    }
  });
}

TEST(world, stops_the_fabric_also_after_a_shutdown) {
  on_ranks(2, [](rank_on_thread& self) {
    {
      shmem::world world = self.join();
      self.rt.with(writes(world.make_buffer<word>(1))).submit(nothing);
      if (self.rank == 0) self.rt.shutdown();
      EXPECT_EQ(code_of([&] { static_cast<void>(world.make_buffer<word>(1)); }),
                self.rank == 0 ? errc::shut_down : errc::dependency_failed);
    }
    self.meet();
    EXPECT_EQ(self.stopped(), 2);
  });
}

TEST(world, keeps_the_memory_of_handles_that_outlive_it) {
  on_ranks(2, [](rank_on_thread& self) {
    buffer<word> kept;
    shmem::window<word> window;
    {
      shmem::world world = self.join();
      const auto data = world.make_buffer<word>(1);
      if (self.rank == 0) kept = data;
      window = world.open(world.make_buffer<word>(1));
    }
    self.meet();
    EXPECT_EQ(self.stopped(), 0);
    EXPECT_EQ(code_of([&] { static_cast<void>(window.at(0, 0)); }), errc::shut_down);
    if (kept) {
      EXPECT_TRUE(all_equal(kept, 0));
    }
  });
}

}  // namespace
}  // namespace tasuki::testing::world_test
