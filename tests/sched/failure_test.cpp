// Failure follows the data: it reaches what depends on the failed job, and nothing else.

#include <future>
#include <stdexcept>

#include "support/support.hpp"

namespace tasuki::testing::failure_test {
namespace {

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8};
constexpr auto throwing = [](auto&&...) { throw std::domain_error("bad input"); };
constexpr auto never = [](auto&&...) { ADD_FAILURE() << "a body ran on failed data"; };

bool is_marked(const buffer<word>& data) {
  const errc code = code_of([&] { return data.host_read(); });
  EXPECT_TRUE(code == errc{} || code == errc::dependency_failed) << make_error_code(code).message();
  return code != errc{};
}

struct failure : ::testing::Test {
  test_runtime rt{small};
  const buffer<word> in = rt.make_buffer<word>(64, {.name = "in"});
  const buffer<word> kept = rt.make_buffer<word>(64, {.name = "kept"});
  const buffer<word> out = rt.make_buffer<word>(64, {.name = "out"});
  const token guard = rt.make_token();

  auto everything() { return rt.with(reads(in), writes(kept), overwrites(out), writes(guard)); }

  void expect_marks(bool on_writes) {
    EXPECT_FALSE(is_marked(in));
    EXPECT_EQ(is_marked(kept), on_writes);
    EXPECT_TRUE(is_marked(out));
    EXPECT_NO_THROW(rt.with(writes(guard)).launch(nothing).wait());
    kept.clear_error();
    out.clear_error();
  }
};

TEST_F(failure, a_throwing_body_marks_what_it_was_to_write) {
  for (const bool droppable : {false, true}) {
    const auto request = droppable ? everything().droppable() : everything();
    EXPECT_THROW(request.launch(throwing), std::domain_error);
    expect_marks(true);
    EXPECT_THROW(static_cast<void>(request.try_launch(throwing)), std::domain_error);
    expect_marks(true);
    EXPECT_EQ(code_of([&] { request.submit(throwing).wait(); }), errc::job_failed);
    expect_marks(true);
    EXPECT_EQ(code_of([&] { request.on_host(throwing).wait(); }), errc::job_failed);
    expect_marks(true);
  }
  EXPECT_TRUE(rt.health());
}

TEST_F(failure, a_job_that_never_ran_marks_its_writes_unless_it_is_droppable) {
  const job failed = rt.with().submit(throwing);
  for (const bool droppable : {false, true}) {
    const auto request = [&] { return droppable ? everything().droppable() : everything(); };
    auto held = rt.with(reads(guard)).lease();
    EXPECT_TRUE(request().submit(never).cancel());
    held.release();
    expect_marks(!droppable);
    EXPECT_EQ(code_of([&] { request().timeout(0s).on_host(never).wait(); }), errc::timed_out);
    expect_marks(!droppable);
    EXPECT_EQ(code_of([&] { request().after(failed).submit(never).wait(); }), errc::dependency_failed);
    expect_marks(!droppable);
    EXPECT_EQ(code_of([&] { request().after(failed).launch(never); }), errc::dependency_failed);
    expect_marks(!droppable);
  }
}

// The flags are relaxed, so that ThreadSanitizer sees no order between the catch and the destructor.
TEST_F(failure, an_exception_that_launch_passed_on_goes_when_its_job_ends) {
  struct traced {
    std::atomic<bool>* gone;
    ~traced() { gone->store(true, std::memory_order_relaxed); }
  };
  std::atomic<bool> gone{false};
  const gate kernel;
  try {
    rt.with().launch([&](stream s) {
      kernel.hold(s);
      throw traced{&gone};
    });
  } catch (const traced& thrown) {
    EXPECT_EQ(thrown.gone, &gone);
  }
  EXPECT_FALSE(gone.load(std::memory_order_relaxed));
  std::atomic_ref(kernel.flags()->open).store(1, std::memory_order_relaxed);
  EXPECT_TRUE(eventually([&] { return gone.load(std::memory_order_relaxed); }));
  rt.shutdown();
}

TEST_F(failure, the_error_names_the_job_and_keeps_the_exception) {
  const int line = __LINE__ + 1;
  const job failed = rt.with(writes(out)).name("decode").submit(throwing);
  for (int again = 0; again != 2; ++again) {
    const std::optional<error> thrown = error_from([&] { failed.wait(); });
    ASSERT_TRUE(thrown);
    for (const std::string& part : std::vector<std::string>{"submit", "\"decode\"", "\"out\"", "bad input",
                                                            "failure_test.cpp:" + std::to_string(line)}) {
      EXPECT_TRUE(contains(thrown->what(), part));
    }
    EXPECT_THROW(std::rethrow_exception(thrown->cause()), std::domain_error);
  }
  EXPECT_EQ(failed.status(), errc::job_failed);
}

TEST_F(failure, a_body_may_throw_anything) {
  // NOLINTNEXTLINE(hicpp-exception-baseclass): that is the case under test
  EXPECT_THROW(rt.with().launch([](stream) { throw 7; }), int);
  EXPECT_EQ(code_of([&] { rt.with().submit([](stream) { throw 7; }).wait(); }), errc::job_failed);
  const auto impostor = [](auto...) { throw error(errc::device_lost, "from another runtime"); };
  EXPECT_EQ(code_of([&] { rt.with().submit(impostor).wait(); }), errc::job_failed);
  EXPECT_EQ(code_of([&] { rt.with().on_host(impostor).wait(); }), errc::job_failed);
  EXPECT_TRUE(rt.health());
}

TEST_F(failure, every_later_use_fails_with_the_first_cause) {
  rt.with(writes(in)).name("culprit").submit(throwing);
  rt.with(reads(in), overwrites(kept)).on_host(never);
  for (int i = 0; i != 100; ++i) rt.with(writes(kept)).submit(never);
  EXPECT_EQ(code_of([&] { rt.with(reads(kept), overwrites(out)).launch(never); }), errc::dependency_failed);

  const auto use = rt.with(reads(out));
  const std::vector<std::function<void()>> uses{[&] { return use.lease(); },
                                                [&] { return out.host_write(); },
                                                [&] { use.launch(never); },
                                                [&] { use.submit(never).wait(); },
                                                [&] { use.on_host(never).wait(); },
                                                [&] { return use.try_lease().value(); },
                                                [&] { use.try_launch(never).value(); }};
  for (const auto& each : uses) {
    const std::optional<error> thrown = error_from(each);
    ASSERT_TRUE(thrown);
    EXPECT_EQ(thrown->code(), errc::dependency_failed);
    for (const char* part : {"\"out\"", "\"culprit\"", "bad input"})
      EXPECT_TRUE(contains(thrown->what(), part));
    EXPECT_LT(std::string_view(thrown->what()).size(), 2000) << "the text grows with the chain";
    EXPECT_THROW(std::rethrow_exception(thrown->cause()), std::domain_error);
  }
  EXPECT_EQ(use.try_lease().error(), errc::dependency_failed);
  EXPECT_EQ(use.try_launch(never).error(), errc::dependency_failed);
}

TEST_F(failure, a_lease_that_is_refused_for_failed_data_marks_nothing) {
  rt.with(writes(in)).submit(throwing);
  EXPECT_EQ(code_of([&] { return everything().lease(); }), errc::dependency_failed);
  EXPECT_FALSE(is_marked(kept));
  EXPECT_FALSE(is_marked(out));
}

TEST_F(failure, a_mark_lies_at_its_jobs_place_in_the_order) {
  auto held = rt.with(writes(guard), writes(out)).lease();
  const job before = rt.with(reads(out)).submit(nothing);
  const job cancelled = rt.with(writes(out)).submit(never);
  const job between = rt.with(reads(out)).submit(never);
  const job repair = rt.with(overwrites(out)).submit([](stream s, words to) { fill(s, to, 8); });
  const job after = rt.with(reads(out)).on_host(nothing);
  ASSERT_TRUE(cancelled.cancel());
  held = {};
  EXPECT_EQ(code_of([&] { between.wait(); }), errc::dependency_failed);
  for (const job& each : {before, repair, after}) EXPECT_NO_THROW(each.wait());
  EXPECT_TRUE(all_equal(out, 8));
}

TEST_F(failure, any_overwrite_makes_the_data_usable_again) {
  const auto request = rt.with(overwrites(out));
  const std::vector<std::function<void()>> repairs{
      [&] { return request.lease(); }, [&] { request.launch(nothing); }, [&] { request.submit(nothing); },
      [&] { request.on_host(nothing); }};
  for (const auto& repair : repairs) {
    rt.with(writes(out)).submit(throwing);
    EXPECT_TRUE(is_marked(out));
    repair();
    EXPECT_FALSE(is_marked(out));
  }
}

TEST_F(failure, clear_error_is_ordered_like_a_write) {
  assign(out, 3);
  auto held = out.host_read();
  rt.with(writes(out)).submit(throwing);
  const job before = rt.with(reads(out)).submit(never);
  out.clear_error();
  const job after = rt.with(reads(out)).submit(nothing);
  held.release();
  EXPECT_EQ(code_of([&] { before.wait(); }), errc::dependency_failed);
  EXPECT_NO_THROW(after.wait());
  EXPECT_TRUE(all_equal(out, 3));

  out.clear_error();
  rt.with(writes(out)).submit(throwing);
  EXPECT_TRUE(is_marked(out)) << "it must not excuse a later failure";
}

TEST_F(failure, marks_and_repairs_cover_only_their_slice) {
  rt.with(writes(out.slice(16, 32))).submit(throwing);
  EXPECT_FALSE(is_marked(out.slice(0, 16)));
  EXPECT_FALSE(is_marked(out.slice(48, 16)));
  EXPECT_TRUE(is_marked(out.slice(47, 2)));
  assign(out.slice(0, 24), 1);
  out.slice(25, 39).clear_error();
  EXPECT_FALSE(is_marked(out.slice(0, 24)));
  EXPECT_FALSE(is_marked(out.slice(25, 39)));
  EXPECT_TRUE(is_marked(out));
  assign(out.slice(24, 1), 1);
  EXPECT_FALSE(is_marked(out));
}

TEST_F(failure, an_exception_marks_what_a_lease_was_writing) {
  const auto interrupted = [&] {
    const auto leases = everything().lease();
    throwing();
  };
  EXPECT_THROW(interrupted(), std::domain_error);
  expect_marks(true);
}

TEST_F(failure, a_lease_that_begins_and_ends_during_unwinding_marks_nothing) {
  struct tidies_up {
    const buffer<word>& data;
    ~tidies_up() { assign(data, 4); }
  };
  const auto interrupted = [&] {
    const tidies_up cleanup{out};
    throwing();
  };
  EXPECT_THROW(interrupted(), std::domain_error);
  EXPECT_TRUE(all_equal(out, 4));
}

TEST_F(failure, work_that_a_body_enqueued_before_it_threw_keeps_its_turn) {
  const auto data = rt.make_buffer<word>(64, {.placement = placement::mapped});
  const gate kernel;
  const job failed = rt.with(writes(data)).submit([&](stream s, words to) {
    kernel.hold(s);
    fill(s, to, 1);
    throwing();
  });
  ASSERT_TRUE(kernel.reached());
  auto repaired = std::async(std::launch::async, [&] { assign(data, 2); });
  EXPECT_TRUE(blocked_threads(rt, 1));
  EXPECT_FALSE(failed.done());
  kernel.open();
  repaired.get();
  EXPECT_EQ(code_of([&] { failed.wait(); }), errc::job_failed);
  EXPECT_TRUE(all_equal(data, 2));
}

TEST_F(failure, a_throwing_callback_is_counted_and_harms_nothing) {
  std::atomic<int> others{0};
  const job sound = rt.with(writes(out)).submit(nothing);
  sound.then(throwing);
  sound.then([&](std::error_code) { ++others; });
  EXPECT_TRUE(eventually([&] { return rt.stats().callback_errors == 1; }));
  EXPECT_FALSE(is_marked(out));
  rt.shutdown();
  EXPECT_EQ(others, 1);
  EXPECT_EQ(sound.status(), std::error_code());
  EXPECT_TRUE(contains(rt.dump(), "bad input"));
}

}  // namespace
}  // namespace tasuki::testing::failure_test
