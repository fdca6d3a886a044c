#include "workloads/stamps.hpp"

#include <numeric>

#include "harness/team.hpp"

namespace bench {

word write_stamps(std::span<word> data, std::size_t stride, word seed) {
  word checksum = 0;
  for (std::size_t index = stride - 1; index < data.size(); index += stride) {
    data[index] = stamp(seed, index);
    checksum += checksum_term(stamp(seed, index), index);
  }
  return checksum;
}

void verify_stamps(std::span<const word> data, std::size_t stride, word seed) {
  word difference = 0;
  for (std::size_t index = stride - 1; index < data.size(); index += stride)
    difference |= data[index] ^ stamp(seed, index);
  if (difference != 0 || data.size() < stride)
    throw wrong_result("the host did not read what a kernel had written");
}

void verify_checksum(std::span<const word> sums, word checksum, word salt) {
  if (std::accumulate(sums.begin(), sums.end(), word{0}) != checksum + (checksum_blocks * salt))
    throw wrong_result("a kernel did not read what the host had written");
}

}  // namespace bench
