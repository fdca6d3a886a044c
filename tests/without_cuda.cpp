#include "support/support.hpp"

namespace tasuki::testing {
namespace {

TEST(without_cuda, asking_for_cuda_says_why_there_is_none) {
  const auto ask = [] { const runtime rt({.backend = backend_kind::cuda}); };
  EXPECT_EQ(code_of(ask), errc::unsupported);
  EXPECT_TRUE(contains(text_of(ask), "built without CUDA"));
}

}  // namespace
}  // namespace tasuki::testing
