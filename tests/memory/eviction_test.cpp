#include <algorithm>
#include <random>

#include "support/batches.hpp"
#include "support/spy.hpp"

namespace tasuki::testing::eviction_test {
namespace {

constexpr std::size_t page_bytes = std::size_t{2} << 20;
constexpr std::size_t page_words = page_bytes / sizeof(word);

/// The runtime has room for four pages. To stay quick, jobs change only the first word of each that they name.
class eviction : public ::testing::Test {
 protected:
  explicit eviction(std::size_t limit_pages = 4)
      : rt_({.max_streams = 10, .max_jobs_per_stream = 8, .max_device_bytes = limit_pages * page_bytes}) {}

  buffer<word> make(std::size_t pages) {
    return rt_->make_buffer<word>(pages * page_words, {.placement = placement::evictable});
  }

  static buffer<word> pages_of(const buffer<word>& all, std::size_t first, std::size_t count = 1) {
    return all.slice(first * page_words, count * page_words);
  }

  static void bump(stream s, words all) {
    for (std::size_t at = 0; at < all.size(); at += page_words) add(s, all.subspan(at, 1), 1);
  }

  static word first_word(const buffer<word>& all, std::size_t page = 0) {
    return contents(all.slice(page * page_words, 1))[0];
  }

  void read(const buffer<word>& part) { rt_->with(reads(part)).launch(nothing).wait(); }

  /// Whether a job on it would have to load anything. The host must have written it.
  bool needs_a_load(const buffer<word>& part) {
    const std::uint64_t before = rt_->stats().uploads;
    read(part);
    return rt_->stats().uploads != before;
  }

  bool waits_for_pages() {
    return eventually([&] { return bool{contains(rt_->dump(), "waited for evictable pages")}; });
  }

  spied_runtime rt_;
};

TEST_F(eviction, keeps_every_write_and_the_address_of_a_buffer_larger_than_the_device) {
  const auto all = make(16);
  std::vector<word*> addresses;
  for (word round = 0; round != 3; ++round) {
    for (std::size_t page = 0; page != 16; ++page) {
      rt_->with(writes(pages_of(all, page))).launch([&](stream s, words part) {
        addresses.push_back(part.data() - (page * page_words));
        bump(s, part);
      });
      ASSERT_LE(rt_->stats().device.pooled, 4 * page_bytes);
    }
  }
  for (std::size_t page = 0; page != 16; ++page) EXPECT_EQ(first_word(all, page), 3U);
  EXPECT_EQ(std::ranges::count(addresses, addresses[0]), 48);
  EXPECT_EQ(rt_->stats().bytes_evicted, 44 * page_bytes);
}

TEST_F(eviction, takes_the_least_recently_used_and_copies_no_clean_page) {
  const auto all = make(5);
  assign(all, 1);
  for (const std::size_t page : {0U, 1U, 2U, 3U, 0U, 4U}) read(pages_of(all, page));
  for (const std::size_t page : {0U, 2U, 3U, 4U}) EXPECT_FALSE(needs_a_load(pages_of(all, page))) << page;
  EXPECT_TRUE(needs_a_load(pages_of(all, 1)));
  EXPECT_EQ(rt_->stats().downloads, 0U);
}

TEST_F(eviction, writes_back_only_the_bytes_that_changed) {
  const auto all = make(5);
  rt_->with(writes(all.slice(7, 1))).launch([](stream s, words one) { add(s, one, 5); });
  read(pages_of(all, 1, 4));
  EXPECT_EQ(rt_->stats().bytes_downloaded, sizeof(word));
  EXPECT_EQ(contents(all.slice(6, 3)), (std::vector<word>{0, 5, 0}));
}

TEST_F(eviction, refuses_a_job_that_can_never_fit_with_the_figures) {
  const auto all = make(5);
  EXPECT_TRUE(contains(text_of([&] { read(all); }), "10485760 device bytes are needed"));
  const auto kept = rt_->make_buffer<word>(2 * page_words, {.placement = placement::device});
  EXPECT_EQ(code_of([&] { rt_->with(reads(pages_of(all, 0, 3))).submit(nothing).wait(); }),
            errc::out_of_memory);
  read(pages_of(all, 0, 2));
}

TEST_F(eviction, makes_way_for_other_buffers_and_waits_for_those_that_are_dropped) {
  const auto all = make(4);
  rt_->with(writes(all)).launch(bump);
  const gate running;
  rt_->with(writes(rt_->make_buffer<word>(3 * page_words, {.placement = placement::device})))
      .launch(running.body());
  EXPECT_LE(rt_->stats().device.pooled, 4 * page_bytes);
  const job needy = rt_->with(writes(all)).submit(bump);
  EXPECT_TRUE(eventually([&] { return bool{contains(rt_->dump(), "waited for memory")}; }));
  rt_->with(reads(make(1))).submit(nothing).wait();
  running.open();
  EXPECT_EQ(first_word(all, 3), 2U);
}

TEST_F(eviction, leaves_a_running_job_its_pages_and_lets_a_waiting_one_expire) {
  const auto all = make(8);
  const gate running;
  rt_->with(writes(pages_of(all, 0, 3))).submit(running.body());
  ASSERT_TRUE(running.reached());
  const auto call = rt_->with(reads(pages_of(all, 4, 2)));
  EXPECT_EQ(call.try_launch(nothing).error(), errc::overloaded);
  EXPECT_TRUE(contains(text_of([&] { rt_->with(reads(pages_of(all, 4, 2))).timeout(1ms).launch(nothing); }),
                       "evictable pages"));
  read(pages_of(all, 7));
  const job later = call.submit(nothing);
  ASSERT_TRUE(waits_for_pages());
  running.open();
  later.wait();
}

TEST_F(eviction, serves_a_large_job_before_small_ones_that_keep_coming) {
  const auto all = make(5);
  const gate running;
  rt_->with(reads(pages_of(all, 0))).submit(running.body());
  ASSERT_TRUE(running.reached());
  const job large = rt_->with(reads(pages_of(all, 1, 4))).submit(nothing);
  ASSERT_TRUE(waits_for_pages());
  EXPECT_EQ(rt_->with(reads(pages_of(all, 0))).try_launch(nothing).error(), errc::overloaded);
  running.open();
  large.wait();
}

TEST_F(eviction, is_not_held_up_by_a_lease_or_a_queued_job) {
  const auto all = make(8);
  const auto first_half = pages_of(all, 0, 4);
  rt_->with(writes(first_half)).launch(bump);
  auto held = first_half.slice(0, 1).host_read();
  const job queued = rt_->with(writes(first_half)).submit(bump);
  read(pages_of(all, 4, 4));
  EXPECT_EQ(held[0], 1U);
  held.release();
  EXPECT_EQ(first_word(all, 3), 2U);
}

TEST_F(eviction, loads_while_its_threads_earlier_kernel_runs) {
  const auto all = make(1);
  assign(all, 6);
  const gate running;
  for (int i = 0; i != 8; ++i) rt_->with().launch(running.body());
  // Its stream is full, so this job gets no further than its load.
  EXPECT_EQ(rt_->with(writes(all)).try_launch(nothing).error(), errc::overloaded);
  EXPECT_EQ(rt_->stats().uploads, 1U);
  rt_->with(reads(all)).submit(nothing).wait();
  EXPECT_EQ(rt_->stats().uploads, 1U);
}

TEST_F(eviction, shows_nothing_of_a_pages_last_owner) {
  const auto secret = make(4);
  const auto mine = make(4);
  for (int round = 0; round != 2; ++round) {
    rt_->with(overwrites(secret)).launch([](stream s, words all) { fill(s, all, 0x5ec2e7); });
    rt_->with(overwrites(mine)).launch(nothing);
  }
  const std::vector<word> seen = contents(mine);
  EXPECT_EQ(std::ranges::count(seen, 0x5ec2e7U), 0);
}

TEST_F(eviction, lets_a_small_allocation_have_room_that_a_large_job_has_made_so_far) {
  const auto all = make(7);
  const gate first;
  const gate second;
  rt_->with(reads(pages_of(all, 0, 2))).submit(first.body());
  ASSERT_TRUE(first.reached());
  rt_->with(reads(pages_of(all, 2, 2))).submit(second.body());
  ASSERT_TRUE(second.reached());
  const job large = rt_->with(reads(pages_of(all, 4, 3))).submit(nothing);
  ASSERT_TRUE(waits_for_pages());
  std::jthread small(
      [&] { rt_->with(writes(rt_->make_buffer<word>(1))).priority(priority::urgent).launch(nothing); });
  ASSERT_TRUE(blocked_threads(*rt_, 1));
  first.open();
  EXPECT_TRUE(blocked_threads(*rt_, 0));
  EXPECT_FALSE(large.done());
  second.open();
  large.wait();
}

TEST_F(eviction, a_job_that_waits_for_memory_keeps_no_place_in_its_group) {
  const group own = rt_->make_group({.max_in_flight = 1});
  const gate kernel;
  auto dropped = rt_->make_buffer<word>(3 * page_words, {.placement = placement::device});
  rt_->with().group(own).launch(kernel.body());
  const job needs_pages = rt_->with(reads(make(2))).group(own).submit(nothing);
  ASSERT_TRUE(eventually([&] { return bool{contains(rt_->dump(), "jobs in flight")}; }));
  rt_->with(reads(std::exchange(dropped, {}))).group(own).submit(nothing);
  kernel.open();
  EXPECT_EQ(code_of([&] { needs_pages.wait(); }), errc{});
}

TEST_F(eviction, gives_an_urgent_job_its_pages_before_a_backlog) {
  const auto all = make(24);
  std::atomic<int> begun = 0;
  const gate kernel;
  rt_->with(reads(pages_of(all, 0, 4))).launch(kernel.body());
  for (std::size_t i = 1; i != 5; ++i)
    rt_->with(reads(pages_of(all, 4 * i, 4))).submit([&](stream, auto) { ++begun; });
  const auto all_wait = [&](std::ptrdiff_t count) {
    return eventually([&] {
      const std::string text = rt_->dump();
      std::ptrdiff_t found = 0;
      for (std::size_t at = 0; (at = text.find("for evictable pages", at + 1)) != std::string::npos;) ++found;
      return found == count;
    });
  };
  ASSERT_TRUE(all_wait(4));
  int begun_before = -1;
  rt_->with(reads(pages_of(all, 20, 4))).priority(priority::urgent).submit([&](stream, auto) {
    begun_before = begun;
  });
  ASSERT_TRUE(all_wait(5));
  kernel.open();
  rt_->shutdown();
  EXPECT_EQ(begun_before, 1);  // the one that was already making room
}

TEST_F(eviction, splits_a_batch_until_it_fits) {
  const auto all = make(12);
  const mixer mixing(*rt_, exactly(12));
  for (word page = 0; page != 12; ++page) mixing.submit(all.slice(page * page_words, 1), page);
  for (word page = 0; page != 12; ++page) EXPECT_EQ(first_word(all, page), page);
  for (const auto& each : mixing.batches()) EXPECT_LE(each.size(), 4U);
}

TEST_F(eviction, keeps_a_graph_right) {
  const auto all = make(8);
  const graph bumping(*rt_, [](stream s, words part) { bump(s, part); });
  for (std::size_t turn = 0; turn != 6; ++turn)
    rt_->with(writes(pages_of(all, turn % 2 * 4, 4))).launch(bumping());
  EXPECT_EQ(first_word(all, 7), 3U);
  EXPECT_EQ(rt_->stats().graph_replays, 4U);
}

TEST_F(eviction, loses_no_write_whichever_call_fails) {
  const auto all = make(8);
  std::array<word, 2> bumps{};
  bool has_failed = true;
  for (std::size_t nth = 1; has_failed; ++nth) {
    std::atomic<std::size_t> left{nth};
    rt_.before_calls([&](operation call) {
      const bool may_fail = call == operation::allocate || call == operation::copy || call == operation::fill;
      if (may_fail && --left == 0) throw detail::failure(errc::job_failed, "injected");
    });
    has_failed = false;
    for (const std::size_t half : {0U, 1U}) {
      const bool ran = code_of([&] { rt_->with(writes(pages_of(all, half * 4, 4))).launch(bump); }) == errc{};
      bumps.at(half) += ran ? 1 : 0;
      has_failed = has_failed || !ran;
    }
    rt_.before_calls({});
    rt_->with(writes(pages_of(all, 4, 4))).launch(bump);  // so that each round needs the same calls
    ++bumps[1];
  }
  for (std::size_t page = 0; page != 8; ++page) EXPECT_EQ(first_word(all, page), bumps.at(page / 4));
  EXPECT_GT(bumps[0], 4U);
}

TEST_F(eviction, never_deadlocks_jobs_that_fit_one_at_a_time) {
  constexpr std::size_t pages = 16;
  const auto all = make(pages);
  std::array<std::atomic<word>, pages> expected{};
  on_threads(6, [&](std::size_t thread) {
    std::mt19937 random(static_cast<unsigned>(thread));
    for (int i = 0; i != 30; ++i) {
      std::vector<buffer<word>> parts;
      for (std::size_t count = 1 + (random() % 4); count != 0; --count) {
        const std::size_t page = random() % pages;
        parts.push_back(all.slice(page * page_words, 1));
        ++expected.at(page);
      }
      const auto call = rt_->with(writes(parts));
      const auto bump_all = [](stream s, const std::vector<words>& each) {
        for (const words part : each) bump(s, part);
      };
      if (i % 3 == 0) call.launch(bump_all);
      if (i % 3 == 1) call.submit(bump_all);
      if (i % 3 == 2) std::ranges::for_each(call.lease(), [](const auto& each) { ++each[0]; });
    }
  });
  for (std::size_t page = 0; page != pages; ++page) EXPECT_EQ(first_word(all, page), expected.at(page));
}

TEST_F(eviction, fails_a_launch_whose_room_is_kept_by_a_job_behind_it) {
  const auto all = make(3);
  auto held = all.host_write().detach();
  std::jthread launching([&] { EXPECT_EQ(code_of([&] { read(all); }), errc::out_of_memory); });
  ASSERT_TRUE(blocked_threads(*rt_, 1));
  const job behind = rt_->with(writes(all.slice(0, 1)),
                               writes(rt_->make_buffer<word>(2 * page_words, {.placement = placement::device})))
                         .submit(nothing);
  held.release();
  behind.wait();
}

TEST_F(eviction, gives_a_dropped_buffers_pages_back) {
  read(make(3));
  EXPECT_TRUE(eventually([&] { return rt_->stats().device.pooled == 0; }));
  EXPECT_EQ(rt_->stats().bytes_evicted, 0U);
}

/// Here several pages make an extent.
class wide_eviction : public eviction {
 protected:
  wide_eviction() : eviction(32) {}
};

TEST_F(wide_eviction, fits_a_job_whose_own_pages_came_with_others) {
  const auto all = make(64);
  read(pages_of(all, 0, 32));
  std::vector<buffer<word>> scattered;
  for (std::size_t page = 0; page < 64; page += 2) scattered.push_back(all.slice(page * page_words, 1));
  rt_->with(reads(scattered)).launch(nothing).wait();
}

TEST_F(wide_eviction, goes_by_what_the_driver_gives_where_that_is_less_than_the_limit) {
  rt_.map_at_most(6 * page_bytes);
  const auto all = make(16);
  for (std::size_t turn = 0; turn != 16; ++turn) rt_->with(writes(pages_of(all, turn % 8 * 2, 2))).launch(bump);
  const auto other = rt_->make_buffer<word>(4 * page_words, {.placement = placement::device});
  EXPECT_TRUE(contains(text_of([&] { read(pages_of(all, 0, 3)); }), "the driver refused"));
  for (std::size_t page = 0; page != 16; ++page) EXPECT_EQ(first_word(all, page), 2U);
}

}  // namespace
}  // namespace tasuki::testing::eviction_test
