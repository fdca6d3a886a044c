// A thread's later launches, on its own stream and on data that is already on the device.

#include <algorithm>
#include <array>
#include <mutex>
#include <stdexcept>

#include "memory/tracked_buffer.hpp"
#include "support/spy.hpp"
#include "support/support.hpp"

namespace tasuki::testing::repeated_launch_test {
namespace {

const auto copy_over = [](stream s, const_words from, words to) { copy(s, to, from); };
const auto add_one = [](stream s, words to) { add(s, to, 1); };

class repeated_launch : public ::testing::Test {
 protected:
  repeated_launch() {
    rt_.with(overwrites(in_), overwrites(out_))
        .launch([this](stream s, words first, words second) {
          own_stream_ = detail::internals::of(s);
          fill(s, first, 7);
          fill(s, second, 0);
        })
        .wait();
  }

  /// A call that kept a lock or its admission would make this hang, and one that kept the stream move it to
  /// another.
  void expect_no_trace() {
    rt_.with(reads(in_), writes(out_)).launch([&](stream s, const_words from, words to) {
      EXPECT_EQ(detail::internals::of(s), own_stream_);
      copy(s, to, from);
    });
    EXPECT_TRUE(all_equal(out_, 7));
    rt_.shutdown();
  }

  const void* own_stream_ = nullptr;
  test_runtime rt_;
  buffer<word> in_ = rt_.make_buffer<word>(4);
  buffer<word> out_ = rt_.make_buffer<word>(4);
};

TEST_F(repeated_launch, keeps_the_host_from_its_buffers_until_its_own_work_has_ended) {
  const gate first;
  const gate second;
  const job earlier = rt_.with(reads(in_), writes(out_)).launch(first.body());
  const job later = rt_.with().launch(second.body());
  ASSERT_TRUE(first.reached());
  EXPECT_FALSE(earlier.done());
  EXPECT_EQ(rt_.with(overwrites(in_)).try_lease().error(), errc::busy);
  EXPECT_EQ(rt_.with(overwrites(out_)).try_lease().error(), errc::busy);

  first.open();
  earlier.wait();
  EXPECT_TRUE(rt_.with(overwrites(in_), overwrites(out_)).try_lease());
  EXPECT_FALSE(later.done());
}

TEST_F(repeated_launch, gives_each_argument_its_own_range_in_either_order) {
  rt_.with(reads(in_.slice(0, 1)), writes(out_.slice(1, 2))).launch(copy_over);
  rt_.with(writes(out_.slice(2, 2)), reads(in_.slice(3, 1))).launch([](stream s, words to, const_words from) {
    mix(s, to, from, 1);
  });
  EXPECT_EQ(contents(out_), (std::vector<word>{0, 7, 8, 8}));
}

TEST_F(repeated_launch, lets_go_on_what_queued_up_during_its_body) {
  job behind;
  rt_.with(reads(in_), writes(out_)).launch([&](stream s, const_words from, words to) {
    behind = rt_.with(writes(out_)).try_submit(add_one).value();
    EXPECT_EQ(code_of([&] { rt_.with().launch(nothing); }), errc::unsupported);
    copy(s, to, from);
  });
  behind.wait();
  EXPECT_TRUE(all_equal(out_, 8));
}

TEST_F(repeated_launch, is_refused_in_a_body_that_has_left_the_threads_own_stream_free) {
  rt_.with().priority(priority::urgent).launch([&](stream) {
    EXPECT_EQ(code_of([&] { rt_.with(writes(out_)).launch(add_one); }), errc::unsupported);
  });
  expect_no_trace();
}

TEST_F(repeated_launch, whose_body_throws_marks_what_it_writes_until_an_overwrite) {
  job behind;
  const auto throwing = [&](stream, const_words, words) {
    behind = rt_.with(writes(out_)).try_submit(add_one).value();
    throw std::range_error("from the body");
  };
  EXPECT_THROW(rt_.with(reads(in_), writes(out_)).launch(throwing), std::range_error);
  EXPECT_EQ(code_of([&] { behind.wait(); }), errc::dependency_failed);
  EXPECT_EQ(code_of([&] { rt_.with(reads(in_), reads(out_)).launch(nothing); }), errc::dependency_failed);
  rt_.with(overwrites(out_)).launch(nothing);
  expect_no_trace();
}

TEST_F(repeated_launch, may_name_a_buffer_twice) {
  rt_.with(writes(out_), reads(in_), writes(out_))
      .launch([](stream s, words to, const_words from, words again) {
        copy(s, to, from);
        add(s, again, 1);
      });
  EXPECT_TRUE(all_equal(out_, 8));
  expect_no_trace();
}

TEST_F(repeated_launch, that_is_refused_for_its_last_buffer_leaves_no_trace) {
  const auto refusal_for = [&](const buffer<word>& last) {
    return code_of([&] { rt_.with(reads(in_), writes(out_), writes(last)).try_launch(nothing).value(); });
  };
  runtime other({.backend = backend_kind::cpu, .max_streams = 1});
  EXPECT_EQ(refusal_for({}), errc::invalid_argument);
  EXPECT_EQ(refusal_for(other.make_buffer<word>(4, {.placement = placement::device})), errc::invalid_argument);

  const auto leased = rt_.make_buffer<word>(4, {.placement = placement::mapped});
  const auto lease = leased.host_read();
  EXPECT_EQ(refusal_for(leased), errc::busy);
  expect_no_trace();
}

TEST_F(repeated_launch, is_refused_after_a_shutdown) {
  rt_.shutdown();
  EXPECT_EQ(code_of([&] { rt_.with(writes(out_)).launch(add_one); }), errc::shut_down);
  rt_.shutdown();
}

// Two readers that locked the buffers' copies in the order of their arguments could wait for each other for
// ever.
TEST(repeated_launch_that_uploads, locks_its_buffers_in_one_order_whatever_its_arguments) {
  spied_runtime rt;
  const std::array data{rt->make_buffer<word>(4), rt->make_buffer<word>(4)};
  rt->with(reads(data)).launch(nothing).wait();

  const auto locked_at_first_copy = [&](const buffer<word>& first, const buffer<word>& second) {
    for (const auto& each : data) assign(each, 1);
    std::vector<bool> locked;
    rt.before_calls([&](operation call) {
      if (call != operation::copy || !locked.empty()) return;
      for (const auto& each : data) {
        const std::unique_lock lock(detail::internals::of(each).target()->data, std::try_to_lock);
        locked.push_back(!lock.owns_lock());
      }
    });
    rt->with(reads(first), reads(second)).launch(nothing).wait();
    rt.before_calls({});
    return locked;
  };
  const std::vector<bool> forwards = locked_at_first_copy(data[0], data[1]);
  EXPECT_EQ(std::ranges::count(forwards, true), 1);
  EXPECT_EQ(locked_at_first_copy(data[1], data[0]), forwards);
}

}  // namespace
}  // namespace tasuki::testing::repeated_launch_test
