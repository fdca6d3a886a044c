#pragma once

#include "support/support.hpp"

namespace tasuki::testing {

/// For tests that call CUDA themselves, and so need a GPU.
class beside_cuda : public ::testing::Test {
 protected:
  void SetUp() override { TASUKI_SKIP_WITHOUT_GPU(); }

  test_runtime rt_{{.max_streams = 10, .max_jobs_per_stream = 16}};
  buffer<word> data_ = rt_.make_buffer<word>(256);
};

}  // namespace tasuki::testing
