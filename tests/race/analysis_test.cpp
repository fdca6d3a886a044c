#include "race/host_code.hpp"
#include "recorder.hpp"

namespace tasuki::race::testing::analysis_test {
namespace {

using enum finding_kind;
using kinds = std::vector<finding_kind>;

byte_set word_at(std::size_t address) { return byte_set(byte_range{address, address + 4}); }

struct race_analysis : ::testing::Test {
  void host_touches(const byte_set& bytes, bool writes) {
    r.checker.host_touches(bytes.extent(), writes, recorder::named("", work_kind::host_access));
  }

  recorder r;
  const byte_set data = word_at(recorder::device_memory.begin);
  const byte_set flag = word_at(recorder::device_memory.begin + 4);
  const byte_set staging = word_at(recorder::pinned_memory.begin);
  const byte_set host_flag = word_at(recorder::pinned_memory.begin + 4);
  const allocation block{{0x40000, 0x40100}, memory_kind::pool, recorder::named("", work_kind::allocation)};
  const byte_set in_block = word_at(0x40000);
  const origin_ptr a_free = recorder::named("", work_kind::free);
};

TEST_F(race_analysis, a_finding_has_both_sides_and_the_bytes) {
  r.run(1, {.reads = data | flag});
  r.run(2, {.writes = flag});
  ASSERT_EQ(r.kinds(), kinds{streams});
  const finding& only = r.findings.front();
  EXPECT_FALSE(only.first.writes);
  EXPECT_TRUE(only.second->writes);
  EXPECT_EQ(only.extent, flag.extent());
  EXPECT_EQ(only.memory.bytes, recorder::device_memory);
}

TEST_F(race_analysis, memory_that_is_not_the_programs_is_left_alone) {
  for (const handle each : {1U, 2U}) r.run(each, {.writes = word_at(64)});
  EXPECT_EQ(r.kinds(), kinds{});
}

TEST_F(race_analysis, reductions_neither_conflict_nor_order_but_a_plain_write_beside_them_does) {
  r.run(1, {.writes = data, .flag_writes = flag});
  r.run(2, {.flag_writes = flag});
  EXPECT_EQ(r.kinds(), kinds{});
  r.run(2, {.reads = data});
  r.run(1, {.writes = flag}, work_kind::fill);
  EXPECT_EQ(r.kinds(), (kinds{streams, streams}));
}

TEST_F(race_analysis, a_kernel_that_waits_for_a_flag_orders_what_was_enqueued_behind_it) {
  const operation_ptr waiter = r.begin(1, recorder::named("waiter"));
  r.run(1, {.reads = data});
  r.run(2, {.writes = data});
  r.run(2, {.writes = flag});
  r.checker.describe(waiter, {.flag_reads = flag});
  EXPECT_EQ(r.kinds(), kinds{});
  EXPECT_EQ(r.gaps[gap::flags], 1);
}

TEST_F(race_analysis, a_kernel_that_has_ended_did_not_wait_for_a_later_flag) {
  r.run(1, {.reads = data, .flag_reads = flag});
  r.run(2, {.writes = data, .flag_writes = flag});
  EXPECT_EQ(r.kinds(), kinds{streams});
}

TEST_F(race_analysis, a_flag_for_the_host_counts_as_seen_only_if_it_is_atomic_there) {
  r.run(1, {.writes = staging, .flag_writes = host_flag, .system_scope = true});
  host_touches(staging, false);
  EXPECT_EQ(r.kinds(), kinds{});
  r.run(1, {.flag_writes = host_flag});
  host_touches(host_flag, false);
  EXPECT_EQ(r.kinds(), kinds{host});
}

TEST_F(race_analysis, the_host_may_fill_what_waits_behind_its_gate_but_not_behind_a_slow_kernel) {
  for (const bool is_gate : {true, false}) {
    const operation_ptr first = r.begin(1, recorder::named("first"));
    r.run(1, {.reads = staging}, work_kind::copy);
    host_touches(staging, true);
    r.checker.describe(first, {.flag_reads = is_gate ? host_flag : byte_set(), .system_scope = true});
    EXPECT_EQ(r.kinds(), is_gate ? kinds{} : kinds{host});
  }
}

TEST_F(race_analysis, a_host_function_follows_earlier_work_and_precedes_later) {
  r.run(1, {.writes = staging}, work_kind::copy);
  const operation_ptr function = r.begin(1, recorder::named("", work_kind::host_function));
  EXPECT_TRUE(r.checker.follows_host_function(*r.run(1, {.reads = staging | host_flag}, work_kind::copy)));
  r.checker.host_function_starts(*function);
  host_touches(staging, true);
  r.checker.host_function_ends(function);
  EXPECT_EQ(r.kinds(), kinds{});
  r.run(1, {.reads = staging}, work_kind::copy);
  host_touches(staging, true);
  EXPECT_EQ(r.kinds(), kinds{host});
}

TEST_F(race_analysis, a_pageable_upload_waits_for_earlier_work_but_not_for_itself) {
  r.run(1, {.writes = flag});
  r.checker.call_has_waited(*r.run(1, {.writes = data}, work_kind::copy),
                            copy_blocks(memory_kind::device, {}, false));
  r.run(2, {.reads = flag});
  EXPECT_EQ(r.kinds(), kinds{});
  r.run(2, {.reads = data});
  EXPECT_EQ(r.kinds(), kinds{streams});
}

TEST(race_blocking, copies_and_fills_block_as_cuda_says) {
  using enum memory_kind;
  constexpr memory_place pageable;
  struct row {
    memory_place to, from;
    blocking plain, async;
  };
  for (const row& each :
       {row{device, pageable, blocking::earlier_work, blocking::none},
        row{pool, pinned, blocking::all, blocking::none},
        row{registered, variable, blocking::all, blocking::none},
        row{pageable, device, blocking::all, blocking::all}, row{device, pool, blocking::none, blocking::none},
        row{pinned, pinned, blocking::all, blocking::all}, row{managed, device, blocking::all, blocking::none},
        row{managed, pageable, blocking::all, blocking::none}}) {
    EXPECT_EQ(copy_blocks(each.to, each.from, false), each.plain);
    EXPECT_EQ(copy_blocks(each.to, each.from, true), each.async);
  }
  EXPECT_EQ(fill_blocks(device, false), blocking::none);
  EXPECT_EQ(fill_blocks(pinned, false), blocking::all);
  EXPECT_EQ(fill_blocks(pinned, true), blocking::none);
}

TEST_F(race_analysis, a_pools_block_is_used_between_its_allocation_and_its_free) {
  r.checker.allocate_on(r.known(1), block);
  r.run(1, {.writes = in_block});
  r.checker.free_on(1, block.bytes.begin, a_free);
  r.checker.allocate_on(r.known(2), block);
  r.run(2, {.reads = in_block});
  EXPECT_EQ(r.kinds(), kinds{});
  r.run(3, {.reads = in_block});
  EXPECT_EQ(r.kinds(), kinds{lifetime});
  r.checker.free_on(2, block.bytes.begin, a_free);
  EXPECT_EQ(r.findings.size(), 2U);
  r.synchronise(2);
  r.run(2, {.reads = in_block});
  EXPECT_EQ(r.kinds(), kinds(3, lifetime));
}

TEST_F(race_analysis, a_free_by_the_host_ends_the_guards_on_its_memory) {
  r.run(1, {.reads = staging});
  EXPECT_EQ(r.guards.size(), 1U);
  r.checker.release(recorder::pinned_memory, a_free);
  EXPECT_EQ(r.kinds(), kinds{lifetime});
  EXPECT_TRUE(r.guards.empty());
}

TEST_F(race_analysis, a_body_is_held_to_what_its_job_names_among_its_runtimes_buffers) {
  r.checker.add_buffer(7, 1, (data | flag).extent(), "ours");
  r.checker.add_buffer(8, 2, staging.extent(), "another runtime's");
  const auto in = std::make_shared<const body>(body{7, "job", data, {}});
  const auto body_does = [&](handle stream, footprint touched) {
    const operation_ptr work = r.begin(stream, recorder::named(""), in);
    r.checker.describe(work, std::move(touched));
    r.checker.end_body({work}, r.known(1));
    r.synchronise(stream);
    const kinds found = r.kinds();
    r.findings.clear();
    return found;
  };
  EXPECT_EQ(body_does(1, {.reads = data | staging, .writes = host_flag}), kinds{});
  EXPECT_EQ(body_does(1, {.reads = flag}), kinds{unnamed});
  EXPECT_EQ(body_does(1, {.flag_writes = data}), kinds{read_only});
  EXPECT_EQ(body_does(2, {.reads = data}), kinds{stray_work});
  EXPECT_EQ(body_does(2, {.writes = host_flag}), kinds{});
  r.checker.remove_buffer(1);
  EXPECT_EQ(body_does(1, {.reads = flag}), kinds{});
}

TEST_F(race_analysis, an_unrelated_host_function_holds_no_finding_back) {
  r.begin(1, recorder::named("", work_kind::host_function));
  for (const handle each : {2U, 3U}) r.run(each, {.writes = data});
  EXPECT_EQ(r.kinds(), kinds{streams});
}

TEST_F(race_analysis, a_system_call_is_not_held_against_work_that_began_during_it) {
  const std::uint64_t began = r.checker.now();
  r.run(1, {.writes = staging}, work_kind::copy);
  r.checker.host_touches(staging.extent(), false, recorder::named("write", work_kind::host_access), began);
  EXPECT_EQ(r.kinds(), kinds{});
}

TEST(race_host_code, knows_the_width_of_plain_moves) {
  const std::vector<std::tuple<std::vector<unsigned char>, std::size_t, bool>> instructions{
      {{0x88, 0x07}, 1, false},                           // mov %al,(%rdi)
      {{0x66, 0x89, 0x07}, 2, false},                     // mov %ax,(%rdi)
      {{0x41, 0x8b, 0x00}, 4, false},                     // mov (%r8),%eax
      {{0x48, 0xc7, 0x07}, 8, false},                     // movq $1,(%rdi)
      {{0xf3, 0x0f, 0x11, 0x07}, 4, false},               // movss
      {{0xf2, 0x0f, 0x10, 0x07}, 8, false},               // movsd
      {{0xf3, 0x0f, 0x6f, 0x07}, 16, false},              // movdqu
      {{0xc5, 0xfe, 0x7f, 0x07}, 32, false},              // vmovdqu %ymm0
      {{0xc4, 0xc1, 0x7a, 0x6f, 0x00}, 16, false},        // vmovdqu (%r8),%xmm0
      {{0x62, 0xe1, 0xfe, 0x48, 0x6f, 0x06}, 64, false},  // vmovdqu64 (%rsi),%zmm16
      {{0x62, 0xe1, 0x7f, 0x29, 0x7f, 0x00}, 1, false},   // vmovdqu8, with a mask
      {{0xf3, 0xa4}, 1, false},                           // rep movsb
      {{0xf0, 0x0f, 0xb1, 0x17}, 1, true},                // lock cmpxchg
      {{0x48, 0x87, 0x07}, 1, true}};                     // xchg
  for (const auto& [code, bytes, is_atomic] : instructions) {
    const host_instruction found = decode(code.data());
    EXPECT_EQ(std::pair(found.bytes, found.is_atomic), std::pair(bytes, is_atomic))
        << ::testing::PrintToString(code);
  }
}

TEST_F(race_analysis, at_the_end_it_reports_what_unfinished_work_cannot_explain) {
  r.begin(1, recorder::named("never ends"));
  r.run(1, {.writes = data});
  r.run(2, {.writes = data | flag});
  r.run(3, {.writes = flag});
  EXPECT_EQ(r.kinds(), kinds{});
  r.checker.finish();
  ASSERT_EQ(r.kinds(), kinds{streams});
  EXPECT_EQ(r.findings.front().extent, flag.extent());
  EXPECT_EQ(r.gaps[gap::unfinished], 1);
}

TEST_F(race_analysis, its_memory_is_bounded_when_nobody_waits_and_streams_come_and_go) {
  std::size_t halfway = 0;
  for (std::size_t i = 1; i <= 4 * analysis::max_work_per_stream; ++i) {
    r.run(1, {.reads = data});
    if (i == 2 * analysis::max_work_per_stream) halfway = r.checker.bytes_kept();
  }
  EXPECT_EQ(r.checker.bytes_kept(), halfway);
  EXPECT_EQ(r.gaps[gap::forgotten], 3 * analysis::max_work_per_stream);

  r.synchronise(1);
  for (handle stream = 2; stream != 3 * timelines::max_timelines; ++stream) {
    EXPECT_LT(r.run(stream, {})->at.timeline, timelines::max_timelines);
    r.checker.order().end_stream(stream);
  }
}

}  // namespace
}  // namespace tasuki::race::testing::analysis_test
