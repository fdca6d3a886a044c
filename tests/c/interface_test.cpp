// The C interface. examples/c_server shows that the header is C99.

#include <poll.h>
#include <tasuki/tasuki.h>

#include <map>

#include "support/support.hpp"

namespace tasuki::testing::interface_test {
namespace {

constexpr std::size_t length = 16;

stream stream_of(tasuki_stream given) {
  return given.cuda != nullptr ? stream(backend_kind::cuda, given.cuda) : stream(backend_kind::cpu, given.cpu);
}

words words_of(tasuki_span given) { return {static_cast<word*>(given.data), given.bytes / sizeof(word)}; }

int add_one(void* /*context*/, tasuki_stream on, const tasuki_span* spans, size_t /*count*/) {
  add(stream_of(on), words_of(spans[0]), 1);
  return 0;
}

int return_seven(void* /*context*/, tasuki_stream /*on*/, const tasuki_span* /*spans*/, size_t /*count*/) {
  return 7;
}

void count_call(void* calls) { ++*static_cast<std::atomic<int>*>(calls); }

::testing::AssertionResult is_refused(tasuki_status status, const std::string& words) {
  if (status != TASUKI_INVALID_ARGUMENT) return ::testing::AssertionFailure() << "the status is " << status;
  return contains(tasuki_last_error(), words);
}

class c_interface : public ::testing::Test {
 protected:
  c_interface() {
    EXPECT_EQ(tasuki_runtime_create(nullptr, &rt_), TASUKI_OK);
    tasuki_buffer_options named{};
    named.size = sizeof named;
    named.name = "rows";
    EXPECT_EQ(tasuki_buffer_create(rt_, length * sizeof(word), &named, &data_), TASUKI_OK);
    access_ = {TASUKI_WRITES, data_};
    call_.size = sizeof call_;
    call_.accesses = &access_;
    call_.access_count = 1;
  }
  ~c_interface() override {
    tasuki_runtime_destroy(rt_);
    for (tasuki_job* each : jobs_) tasuki_job_destroy(each);
    tasuki_buffer_destroy(data_);
  }

  tasuki_job** next_job() { return &jobs_.emplace_back(); }
  tasuki_body counted(tasuki_body_function* run) { return tasuki_make_body(run, &destroyed_, count_call); }

  tasuki_lease* hold() {
    tasuki_lease* held = nullptr;
    EXPECT_EQ(tasuki_lease_host(rt_, &call_, &span_, &held), TASUKI_OK) << tasuki_last_error();
    return held;
  }

  word value_at(std::size_t index) {
    tasuki_lease* const held = hold();
    const word value = held != nullptr ? words_of(span_)[index] : 0;
    tasuki_lease_release(held);
    return value;
  }

  tasuki_runtime* rt_ = nullptr;
  tasuki_buffer* data_ = nullptr;
  tasuki_access access_{};
  tasuki_call call_{};
  tasuki_span span_{};
  std::vector<tasuki_job*> jobs_;
  std::atomic<int> destroyed_{0};
};

TEST_F(c_interface, the_four_verbs_keep_their_order_on_a_slice) {
  tasuki_buffer* part = nullptr;
  ASSERT_EQ(tasuki_buffer_slice(data_, sizeof(word), sizeof(word), &part), TASUKI_OK);
  access_.buffer = part;
  tasuki_lease* const held = hold();
  words_of(span_)[0] = 3;
  const auto times_ten = [](void*, tasuki_stream on, const tasuki_span* spans, size_t count) {
    words_of(spans[0])[0] *= 10;
    return static_cast<int>(on.cuda != nullptr || on.cpu != nullptr || count != 1);
  };
  EXPECT_EQ(tasuki_submit(rt_, &call_, counted(add_one), next_job()), TASUKI_OK);
  EXPECT_EQ(tasuki_on_host(rt_, &call_, counted(times_ten), next_job()), TASUKI_OK);
  EXPECT_EQ(tasuki_job_wait_for(jobs_[0], 1000), TASUKI_PENDING);
  EXPECT_EQ(tasuki_job_status(jobs_[1]), TASUKI_PENDING);
  EXPECT_EQ(destroyed_, 0);
  tasuki_lease_release(held);
  access_.mode = TASUKI_READS | TASUKI_WRITES;
  EXPECT_EQ(tasuki_launch(rt_, &call_, counted(add_one), nullptr), TASUKI_OK);
  tasuki_buffer_destroy(part);
  for (const tasuki_job* each : jobs_) EXPECT_EQ(tasuki_job_wait(each), TASUKI_OK);
  EXPECT_EQ(destroyed_, 3);
  access_.buffer = data_;
  EXPECT_EQ(value_at(0), 0U);
  EXPECT_EQ(value_at(1), 41U);
}

TEST_F(c_interface, a_failure_follows_the_data_and_has_a_message) {
  call_.name = "decode";
  EXPECT_EQ(tasuki_launch(rt_, &call_, counted(return_seven), next_job()), TASUKI_JOB_FAILED);
  EXPECT_TRUE(contains(tasuki_last_error(), "returned 7"));
  EXPECT_EQ(jobs_[0], nullptr);
  EXPECT_EQ(destroyed_, 0);
  EXPECT_EQ(tasuki_submit(rt_, &call_, counted(add_one), next_job()), TASUKI_OK);
  EXPECT_EQ(tasuki_job_wait(jobs_[1]), TASUKI_DEPENDENCY_FAILED);
  EXPECT_TRUE(contains(tasuki_last_error(), R"("decode" (submit) on buffer "rows")"));
  EXPECT_EQ(destroyed_, 1);
  EXPECT_EQ(tasuki_buffer_clear_error(data_), TASUKI_OK);
  tasuki_lease_fail(hold());
  tasuki_lease* refused = nullptr;
  EXPECT_EQ(tasuki_lease_on(rt_, &call_, nullptr, &span_, &refused), TASUKI_DEPENDENCY_FAILED);
  EXPECT_EQ(refused, nullptr);
}

TEST_F(c_interface, a_wait_ends_by_refusal_time_limit_or_cancellation) {
  tasuki_lease* held = nullptr;
  ASSERT_EQ(tasuki_lease_on(rt_, &call_, nullptr, &span_, &held), TASUKI_OK);
  EXPECT_EQ(tasuki_launch(rt_, &call_, counted(add_one), nullptr), TASUKI_WOULD_DEADLOCK);
  EXPECT_EQ(tasuki_lease_detach(held), TASUKI_OK);
  call_.flags = TASUKI_TRY | TASUKI_URGENT;
  EXPECT_EQ(tasuki_launch(rt_, &call_, counted(add_one), nullptr), TASUKI_BUSY);
  call_.flags = TASUKI_DROPPABLE;
  EXPECT_EQ(tasuki_submit(rt_, &call_, counted(add_one), next_job()), TASUKI_OK);
  EXPECT_EQ(tasuki_job_cancel(jobs_[0]), TASUKI_OK);
  EXPECT_EQ(tasuki_job_cancel(jobs_[0]), TASUKI_BUSY);
  EXPECT_EQ(tasuki_job_wait(jobs_[0]), TASUKI_CANCELLED);
  call_.timeout_ns = 1000;
  EXPECT_EQ(tasuki_launch(rt_, &call_, counted(add_one), nullptr), TASUKI_TIMED_OUT);
  EXPECT_EQ(destroyed_, 1);
  tasuki_lease_release(held);
  call_.timeout_ns = 0;
  EXPECT_EQ(value_at(0), 0U);
  call_.after = jobs_.data();
  call_.after_count = 1;
  EXPECT_EQ(tasuki_launch(rt_, &call_, counted(add_one), nullptr), TASUKI_DEPENDENCY_FAILED);
  EXPECT_EQ(tasuki_runtime_shutdown_for(rt_, INT64_MAX), TASUKI_OK);
  EXPECT_EQ(tasuki_submit(rt_, &call_, counted(add_one), nullptr), TASUKI_SHUT_DOWN);
}

TEST_F(c_interface, a_group_sheds_what_is_past_its_limit) {
  const tasuki_group_options limits{sizeof limits, "tenant", 1, 0};
  tasuki_group* tenant = nullptr;
  ASSERT_EQ(tasuki_group_create(rt_, &limits, &tenant), TASUKI_OK);
  tasuki_lease* const held = hold();
  call_.group = tenant;
  call_.flags = TASUKI_TRY;
  EXPECT_EQ(tasuki_submit(rt_, &call_, counted(add_one), next_job()), TASUKI_OK);
  EXPECT_EQ(tasuki_submit(rt_, &call_, counted(add_one), nullptr), TASUKI_OVERLOADED);
  tasuki_lease_release(held);
  EXPECT_EQ(tasuki_job_wait(jobs_[0]), TASUKI_OK);
  EXPECT_EQ(destroyed_, 1);
  tasuki_group_statistics figures{};
  EXPECT_TRUE(is_refused(tasuki_group_stats(tenant, &figures), "size is 0"));
  figures.size = sizeof figures;
  EXPECT_EQ(tasuki_group_stats(tenant, &figures), TASUKI_OK);
  EXPECT_EQ(figures.jobs_succeeded, 1U);
  EXPECT_EQ(figures.calls_overloaded, 1U);
  tasuki_group_destroy(tenant);
}

TEST_F(c_interface, jobs_leave_in_one_batch_and_the_queue_tells_of_each) {
  const auto run = [](void*, tasuki_stream on, tasuki_batch_job* jobs, size_t count) {
    for (tasuki_batch_job& each : std::span(jobs, count)) {
      fill(stream_of(on), words_of(each.spans[0]), static_cast<word>(count));
      each.failed = static_cast<int>(each.value != nullptr);
    }
    return 0;
  };
  tasuki_batch_options options = tasuki_make_batch_options(run, &destroyed_, count_call);
  options.max_size = 65'537;
  tasuki_batch_kind* kind = nullptr;
  EXPECT_TRUE(is_refused(tasuki_batch_kind_create(rt_, &options, &kind), "max_size"));
  options.max_size = 3;
  options.max_delay_ns = std::chrono::nanoseconds(1h).count();
  ASSERT_EQ(tasuki_batch_kind_create(rt_, &options, &kind), TASUKI_OK);
  tasuki_queue* queue = nullptr;
  ASSERT_EQ(tasuki_queue_create(&queue), TASUKI_OK);
  for (std::size_t i = 0; i != 4; ++i) {
    tasuki_buffer* row = nullptr;
    ASSERT_EQ(tasuki_buffer_slice(data_, i * sizeof(word), sizeof(word), &row), TASUKI_OK);
    access_.buffer = row;
    const auto verb = i == 3 ? tasuki_launch_batched : tasuki_submit_batched;
    EXPECT_EQ(verb(rt_, &call_, kind, i == 1 ? this : nullptr, next_job()), TASUKI_OK);
    EXPECT_EQ(tasuki_queue_watch(queue, jobs_[i], i), TASUKI_OK);
    tasuki_buffer_destroy(row);
  }
  EXPECT_EQ(destroyed_, 0);
  tasuki_batch_kind_destroy(kind);

  using outcomes = std::map<std::uint64_t, tasuki_status>;
  outcomes ended;
  pollfd readable{-1, POLLIN, 0};
  ASSERT_EQ(tasuki_queue_descriptor(queue, &readable.fd), TASUKI_OK);
  const auto note = [](void* all, uint64_t tag, tasuki_status status) {
    (*static_cast<outcomes*>(all))[tag] = status;
  };
  while (ended.size() != 4 && poll(&readable, 1, 20'000) == 1)
    EXPECT_EQ(tasuki_queue_drain(queue, note, &ended), TASUKI_OK);
  tasuki_queue_destroy(queue);
  EXPECT_EQ(ended, (outcomes{{0, TASUKI_OK}, {1, TASUKI_JOB_FAILED}, {2, TASUKI_OK}, {3, TASUKI_OK}}));
  EXPECT_TRUE(eventually([&] { return destroyed_ == 1; }));
  access_.buffer = data_;
  EXPECT_EQ(tasuki_buffer_clear_error(data_), TASUKI_OK);
  EXPECT_EQ(value_at(2), 3U);
  EXPECT_EQ(value_at(3), 1U);
}

TEST_F(c_interface, adopted_memory_is_given_back_once_and_may_be_read_only) {
  const tasuki_adopt_options options{sizeof options,   nullptr,    TASUKI_MAPPED,
                                     TASUKI_READ_ONLY, count_call, &destroyed_};
  gate_words* const memory = new_gate_words();
  memory->entered = 9;
  tasuki_buffer* adopted = nullptr;
  EXPECT_TRUE(is_refused(tasuki_buffer_adopt(rt_, nullptr, 4, nullptr, &options, &adopted), "null"));
  ASSERT_EQ(tasuki_buffer_adopt(rt_, memory, sizeof(word), nullptr, &options, &adopted), TASUKI_OK);
  access_.buffer = adopted;
  EXPECT_TRUE(is_refused(tasuki_launch(rt_, &call_, counted(add_one), nullptr), "TASUKI_READ_ONLY"));
  access_.mode = TASUKI_READS;
  EXPECT_EQ(value_at(0), 9U);
  EXPECT_EQ(destroyed_, 0);
  tasuki_buffer_destroy(adopted);
  EXPECT_TRUE(eventually([&] { return destroyed_ == 1; }));
}

TEST_F(c_interface, a_loop_that_is_refused_fails_its_job_even_if_the_body_ignores_that) {
  const auto careless = [](void*, tasuki_stream on, const tasuki_span*, size_t) {
    tasuki_for_each(on, 1, nullptr, nullptr, 0);
    return 0;
  };
  EXPECT_EQ(tasuki_submit(rt_, &call_, counted(careless), next_job()), TASUKI_OK);
  EXPECT_EQ(tasuki_job_wait(jobs_[0]), TASUKI_JOB_FAILED);
  EXPECT_TRUE(is_refused(tasuki_for_each({}, 1, [](const void*, size_t) {}, nullptr, 0), "only in a body"));
}

TEST_F(c_interface, a_wrong_call_is_refused_by_name) {
  const auto refuses = [&](const std::string& words, auto spoil) {
    tasuki_call call = call_;
    tasuki_access access = access_;
    tasuki_body body = counted(add_one);
    call.accesses = &access;
    spoil(call, access, body);
    for (const auto verb : {tasuki_launch, tasuki_submit, tasuki_on_host})
      EXPECT_TRUE(is_refused(verb(rt_, &call, body, nullptr), words));
  };
  refuses("tasuki_call::size is 8", [](auto& call, auto&, auto&) { call.size = 8; });
  refuses("flags 1 ", [](auto& call, auto&, auto&) { call.flags = TASUKI_CHECK; });
  refuses("accesses is null", [](auto& call, auto&, auto&) { call.accesses = nullptr; });
  refuses("access_count is 0", [](auto& call, auto&, auto&) { call.access_count = 0; });
  refuses("after is null", [](auto& call, auto&, auto&) { call.after_count = 1; });
  refuses("accesses[0] has a null", [](auto&, auto& access, auto&) { access.buffer = nullptr; });
  refuses("accesses[0] has a mode", [](auto&, auto& access, auto&) { access.mode = 0; });
  refuses("function is null", [](auto&, auto&, auto& body) { body.run = nullptr; });
  refuses("tasuki_body::size", [](auto&, auto&, auto& body) { body.size = 0; });
  EXPECT_EQ(destroyed_, 0);
  EXPECT_EQ(value_at(0), 0U);

  tasuki_options options{};
  tasuki_runtime* none = nullptr;
  EXPECT_TRUE(is_refused(tasuki_runtime_create(&options, &none), "size is 0"));
  options.size = sizeof options;
  options.backend = 258;
  EXPECT_TRUE(is_refused(tasuki_runtime_create(&options, &none), "258 is no backend"));
  const tasuki_buffer_options placed{sizeof placed, nullptr, 257, 0};
  EXPECT_TRUE(is_refused(tasuki_buffer_create(rt_, 1, &placed, &data_), "257 is no placement"));
  EXPECT_TRUE(is_refused(tasuki_buffer_slice(data_, 1, SIZE_MAX, &data_), "out of range"));
}

TEST_F(c_interface, a_null_handle_or_result_gives_a_status) {
  const tasuki_body body = counted(add_one);
  tasuki_lease* lease = nullptr;
  tasuki_group* group = nullptr;
  tasuki_batch_kind* kind = nullptr;
  tasuki_group_statistics figures{};
  figures.size = sizeof figures;
  int number = 0;
  std::size_t bytes = 0;
  for (const tasuki_status each : {tasuki_runtime_create(nullptr, nullptr),
                                   tasuki_runtime_backend(nullptr, &number),
                                   tasuki_runtime_backend(rt_, nullptr),
                                   tasuki_runtime_shutdown_for(nullptr, 0),
                                   tasuki_buffer_create(nullptr, 1, nullptr, &data_),
                                   tasuki_buffer_create(rt_, 1, nullptr, nullptr),
                                   tasuki_buffer_adopt(nullptr, &number, 1, nullptr, nullptr, &data_),
                                   tasuki_token_create(nullptr, nullptr, &data_),
                                   tasuki_buffer_slice(nullptr, 0, 0, &data_),
                                   tasuki_buffer_size(nullptr, &bytes),
                                   tasuki_buffer_size(data_, nullptr),
                                   tasuki_buffer_clear_error(nullptr),
                                   tasuki_group_create(nullptr, nullptr, &group),
                                   tasuki_group_stats(nullptr, &figures),
                                   tasuki_launch(nullptr, &call_, body, nullptr),
                                   tasuki_submit(rt_, nullptr, body, nullptr),
                                   tasuki_lease_host(rt_, &call_, nullptr, &lease),
                                   tasuki_lease_host(rt_, &call_, &span_, nullptr),
                                   tasuki_lease_on(nullptr, &call_, nullptr, &span_, &lease),
                                   tasuki_lease_detach(nullptr),
                                   tasuki_batch_kind_create(rt_, nullptr, &kind),
                                   tasuki_launch_batched(rt_, &call_, nullptr, nullptr, nullptr),
                                   tasuki_job_status(nullptr),
                                   tasuki_job_wait(nullptr),
                                   tasuki_job_wait_for(nullptr, 0),
                                   tasuki_job_cancel(nullptr),
                                   tasuki_queue_create(nullptr),
                                   tasuki_queue_descriptor(nullptr, &number),
                                   tasuki_queue_watch(nullptr, nullptr, 0),
                                   tasuki_queue_drain(nullptr, nullptr, nullptr)})
    EXPECT_EQ(each, TASUKI_INVALID_ARGUMENT);
  tasuki_runtime_destroy(nullptr);
  tasuki_lease_fail(nullptr);
  EXPECT_EQ(value_at(0), 0U);
}

}  // namespace
}  // namespace tasuki::testing::interface_test
