// nvcc 13.0 crashes on this file if a call's default arguments make a temporary with a destructor.

#include "support/support.hpp"

namespace tasuki::testing::member_initialiser_test {
namespace {

struct slot {
  runtime& rt;
  std::size_t count;
  buffer<float> data = rt.make_buffer<float>(count);
  result<buffer<float>> spare = rt.try_make_buffer<float>(count);
  token guard = rt.make_token();
};

TEST(member_initialiser, makes_buffers_inside_a_generic_lambda) {
  runtime rt;
  [&](auto) {
    const slot first{rt, 4};
    std::vector<slot> more;
    more.push_back({rt, 5});
    EXPECT_EQ(first.data.size() + more[0].spare.value().size(), 9U);
  }(1);
}

}  // namespace
}  // namespace tasuki::testing::member_initialiser_test
