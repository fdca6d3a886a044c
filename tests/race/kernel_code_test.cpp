#include "race/kernel_code.hpp"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace tasuki::race::testing::kernel_code_test {
namespace {

TEST(race_kernel_code, volatile_bytes_that_are_loaded_and_stored_with_no_fence_are_no_flags) {
  const auto entry_of = [](table::access kind, std::uint64_t pattern) {
    return table::entry{(std::uint64_t{5} << table::access_bits) | static_cast<unsigned>(kind), {0, pattern}};
  };
  const auto bytes = [](std::size_t first, std::size_t end) {
    return byte_range{(5 * table::page_bytes) + 64 + first, (5 * table::page_bytes) + 64 + end};
  };
  const std::vector entries{entry_of(table::access::flag_load, 0x0ff),
                            entry_of(table::access::flag_store, 0xff0)};
  const footprint unfenced = footprint_of(entries, {}, false);
  EXPECT_EQ(unfenced.flag_reads.extent(), bytes(0, 4));
  EXPECT_EQ(unfenced.writes.extent(), bytes(4, 8));
  EXPECT_EQ(unfenced.flag_writes.extent(), bytes(8, 12));
  EXPECT_TRUE(footprint_of(entries, {.has_fence = true}, false).writes.empty());
}

#ifdef TASUKI_CUBINS
std::string contents_of(const std::filesystem::path& file) {
  return (std::ostringstream() << std::ifstream(file, std::ios::binary).rdbuf()).str();
}

TEST(race_kernel_code, reads_what_the_compiler_makes_for_each_architecture) {
  int cubins = 0;
  for (const auto& file : std::filesystem::directory_iterator(TASUKI_CUBINS)) {
    SCOPED_TRACE(file.path());
    ++cubins;
    const std::string image = contents_of(file);
    module_code found = scan_cubin(std::as_bytes(std::span(image)));
    EXPECT_EQ(found.variables, std::vector<std::string>{"variable"});
    EXPECT_FALSE(found.kernels.contains("plain"));
    const auto facts = [&](const char* name) {
      const kernel_code& code = found.kernels[name];
      return std::tuple(code.marked.size(), code.may_wait, code.has_system_flags, code.has_fence,
                        code.has_system_fence);
    };
    EXPECT_EQ(facts("volatile_load"), std::tuple(1, true, true, false, false));
    EXPECT_EQ(facts("volatile_store"), std::tuple(1, false, true, false, false));
    EXPECT_EQ(facts("release"), std::tuple(1, false, false, true, false));
    EXPECT_EQ(facts("reductions"), std::tuple(2, false, false, false, false));
    EXPECT_EQ(facts("exchange"), std::tuple(0, true, false, false, false));
    EXPECT_EQ(facts("system_fence"), std::tuple(0, false, false, true, true));
    EXPECT_TRUE(scan_cubin(std::as_bytes(std::span(image)).first(100)).kernels.empty());
  }
  EXPECT_GE(cubins, 3);
}
#endif

}  // namespace
}  // namespace tasuki::race::testing::kernel_code_test
