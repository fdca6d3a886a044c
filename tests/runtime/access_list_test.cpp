#include "support/support.hpp"

namespace tasuki::testing::access_list_test {
namespace {

using byte_spans = std::span<const device_span<std::byte>>;

words as_words(device_span<std::byte> bytes) {
  return {reinterpret_cast<word*>(bytes.data()), bytes.size() / sizeof(word)};
}

TEST(access_list, gives_an_entry_for_each_buffer_or_token_in_order_beside_other_accesses) {
  test_runtime rt;
  const auto in = rt.make_buffer<word>(4);
  const auto out = rt.make_buffer<word>(8);
  const auto other = rt.make_buffer<word>(2);
  assign(in, 7);
  access_list list;
  list.add(overwrites(std::vector{out.slice(0, 4), out.slice(4, 3)}))
      .add(writes(rt.make_token()))
      .add(reads(in));
  EXPECT_EQ(list.size(), 4U);
  rt.with(list, overwrites(other)).submit([](stream s, byte_spans all, words last) {
    ASSERT_EQ(all.size(), 4U);
    EXPECT_TRUE(all[2].empty());
    copy(s, as_words(all[0]), as_words(all[3]));
    fill(s, as_words(all[1]), 1);
    fill(s, last, 2);
  });
  EXPECT_EQ(contents(out), (std::vector<word>{7, 7, 7, 7, 1, 1, 1, 0}));
  EXPECT_TRUE(all_equal(other, 2));
  rt.with(list)
      .on_host([](std::span<const std::span<std::byte>> all) { EXPECT_EQ(all[1].size(), 12U); })
      .wait();
  rt.with(access_list()).launch([](stream, byte_spans all) { EXPECT_TRUE(all.empty()); }).wait();
}

TEST(access_list, keeps_each_mode) {
  test_runtime rt;
  const auto read = rt.make_buffer<word>(1);
  const auto written = rt.make_buffer<float>(1);
  access_list list;
  list.add(reads(read)).add(writes(written));
  const std::vector<host_lease<std::byte>> held = rt.with(list).lease();
  on_threads(1, [&](std::size_t) {
    EXPECT_TRUE(rt.with(reads(read)).try_launch(nothing));
    EXPECT_FALSE(rt.with(reads(written)).try_launch(nothing));
  });
}

TEST(access_list, refuses_an_empty_handle_by_its_place) {
  test_runtime rt;
  access_list list;
  list.add(reads(rt.make_token())).add(reads(buffer<word>()));
  EXPECT_TRUE(contains(text_of([&] { rt.with(list).launch(nothing); }), "2 of 2 is an empty handle"));
}

}  // namespace
}  // namespace tasuki::testing::access_list_test
