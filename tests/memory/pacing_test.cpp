// Large copies go in pieces, on streams that no kernel holds up.

#include <numeric>

#include "inspect/findings.hpp"
#include "support/batches.hpp"
#include "support/spy.hpp"
#include "support/support.hpp"

namespace tasuki::testing::pacing_test {
namespace {

constexpr std::size_t piece = 1024;  // words
constexpr std::size_t large = (10 * piece) + 1;
constexpr std::size_t pieces_down = 11;
constexpr std::size_t pieces_up = 6;

void small_pieces(detail::device_info& device) { device.copy_piece_bytes = piece * sizeof(word); }

constexpr auto add_one = [](stream s, words to) { add(s, to, 1); };

std::vector<word> counting_from(word first, std::size_t count = large) {
  std::vector<word> all(count);
  std::iota(all.begin(), all.end(), first);
  return all;
}

class pacing : public ::testing::Test {
 protected:
  ~pacing() override { EXPECT_EQ(found_.count(), 0) << found_.first(check::finding::kind::race); }

  buffer<word> filled(std::size_t count = large, placement where = placement::mirrored) {
    auto made = rt_->make_buffer<word>(count, {.placement = where});
    rt_->with(overwrites(made)).copy_from(counting_from(0, count));
    return made;
  }

  std::size_t copies_of(const std::function<void()>& call) const {
    const std::size_t before = rt_.calls(operation::copy);
    call();
    return rt_.calls(operation::copy) - before;
  }

  findings found_;
  spied_runtime rt_{checked, small_pieces};
};

TEST_F(pacing, cuts_up_the_copies_of_jobs_leases_and_prefetches) {
  const auto data = filled();
  EXPECT_EQ(copies_of([&] { rt_->with(writes(data)).launch(add_one); }), pieces_up);
  EXPECT_EQ(copies_of([&] { EXPECT_EQ(contents(data), counting_from(1)); }), pieces_down);
  data.host_write()[0] = 1;
  EXPECT_EQ(copies_of([&] { rt_->with(reads(data)).prefetch_to_device().wait(); }), pieces_up);
  rt_->with(writes(data)).launch(add_one);
  EXPECT_EQ(copies_of([&] { rt_->with(reads(data)).prefetch_to_host().wait(); }), pieces_down);
  EXPECT_EQ(contents(data), counting_from(2));
  EXPECT_EQ(rt_->stats().uploads, 2U);
}

TEST_F(pacing, cuts_up_staged_copies_and_those_of_batches) {
  buffer<word> staged;
  EXPECT_EQ(copies_of([&] { staged = filled(large, placement::device); }), pieces_up);
  rt_->with(writes(staged)).launch(add_one);
  EXPECT_EQ(copies_of([&] { EXPECT_EQ(contents(staged), counting_from(1)); }), pieces_down);
  EXPECT_TRUE(all_equal(rt_->make_buffer<word>(large, {.placement = placement::device}), 0));

  const mixer mixing(*rt_);
  const auto data = filled();
  mixing.submit(data, 0).wait();
  EXPECT_LE(rt_.most_copies_in_a_call(), 1U);  // only its result
  EXPECT_EQ(contents(data)[5], 15U);
}

TEST_F(pacing, cuts_up_a_copy_between_buffers_only_if_it_crosses_the_bus) {
  const auto on_device = filled(large, placement::device);
  const auto copied_to = [&](placement where) {
    const auto to = rt_->make_buffer<word>(large, {.placement = where});
    const std::size_t calls = copies_of([&] { rt_->with(overwrites(to)).submit_copy_from(on_device).wait(); });
    EXPECT_EQ(contents(to), counting_from(0));
    return calls;
  };
  EXPECT_EQ(copied_to(placement::device), 1U);
  EXPECT_EQ(copied_to(placement::mapped), pieces_down);
}

TEST_F(pacing, leaves_small_copies_on_their_own_stream) {
  const auto data = filled((piece / 2) - 1);
  rt_->with(writes(data)).launch(add_one);
  EXPECT_EQ(contents(data), counting_from(1, (piece / 2) - 1));
  EXPECT_EQ(rt_.calls(operation::wait), 0U);
}

TEST_F(pacing, lets_no_download_that_waits_for_a_kernel_hold_up_another) {
  const auto slow = filled();
  const auto quick = filled();
  const auto target = rt_->make_buffer<word>(large, {.placement = placement::mapped});
  rt_->with(writes(quick)).launch(add_one).wait();
  const gate kernel;
  rt_->with(writes(slow)).launch(kernel.body());
  rt_->with(overwrites(target)).submit_copy_from(slow);
  std::jthread waits([&] { EXPECT_EQ(contents(slow), counting_from(0)); });
  ASSERT_TRUE(blocked_threads(*rt_, 1));
  EXPECT_EQ(rt_->with(reads(quick)).timeout(10s).lease()[0], 1U);
  kernel.open();
}

TEST_F(pacing, lets_no_kernel_on_a_copys_own_stream_hold_up_another) {
  const auto data = filled();
  const auto target = rt_->make_buffer<word>(large, {.placement = placement::mapped});
  rt_->with(writes(data)).submit(add_one).wait();
  const gate kernel;
  for (std::size_t i = 1; i <= checked.max_streams; ++i) {
    rt_->with().submit(kernel.body());
    ASSERT_TRUE(eventually([&] { return rt_->stats().jobs_in_flight == i; }));
  }
  const job copied = rt_->with(overwrites(target)).submit_copy_from(data);
  EXPECT_TRUE(eventually([&] { return bool{contains(rt_->dump(), "it waited for job")}; }));
  kernel.open();
  copied.wait();
}

TEST_F(pacing, takes_the_middling_copies_of_a_batch_for_a_large_one) {
  const mixer mixing(*rt_, exactly(8));
  std::vector<job> jobs;
  for (int i = 0; i != 8; ++i) jobs.push_back(mixing.submit(filled(piece / 4), 0));
  jobs.back().wait();
  EXPECT_GE(rt_.calls(operation::wait), 7U);
}

TEST_F(pacing, keeps_the_copies_of_many_threads_apart) {
  on_threads(4, [&](std::size_t thread) {
    const std::size_t count = (thread + 1) * 3 * piece;
    const auto data = filled(count);
    for (word round = 1; round != 10; ++round) {
      rt_->with(writes(data)).launch(add_one);
      EXPECT_TRUE(std::ranges::equal(data.host_write(), counting_from(round, count)));
    }
  });
}

TEST_F(pacing, loses_nothing_whichever_call_fails) {
  for (const operation failing : {operation::copy, operation::wait, operation::record}) {
    for (int nth = 0; nth != 13; ++nth) {
      const auto data = filled();
      rt_->with(writes(data)).launch(add_one).wait();
      rt_.before_calls([failing, left = std::make_shared<std::atomic<int>>(nth)](operation call) {
        if (call == failing && (*left)-- == 0) throw detail::failure(errc::job_failed, "injected");
      });
      const errc outcome = code_of([&] { static_cast<void>(data.host_read()); });
      EXPECT_TRUE(outcome == errc::job_failed || nth > 10);
      rt_.before_calls({});
      EXPECT_EQ(contents(data), counting_from(1));
    }
  }
}

TEST(urgent_multiprocessors, are_accepted_by_the_cpu_backend) {
  runtime rt({.backend = backend_kind::cpu, .urgent_multiprocessors = 8});
  const auto data = rt.make_buffer<word>(8);
  rt.with(writes(data)).launch(add_one);
  EXPECT_TRUE(all_equal(data, 1));
}

}  // namespace
}  // namespace tasuki::testing::pacing_test
