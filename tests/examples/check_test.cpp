// A correct library never makes filter_service's check fail, so these tests hand it wrong results directly.

#include "filter_service/check.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <limits>
#include <string>
#include <vector>

namespace filter_service {
namespace {

using testing::IsSubstring;

class filter_service_check : public testing::Test {
 protected:
  static constexpr std::size_t length = 2500;
  static constexpr generations seventh{.seen = 7, .oldest_allowed = 6, .newest_allowed = 8};

  filter_service_check() {
    for (std::size_t i = 0; i != window_.size(); ++i) window_[i] = std::sin(static_cast<float>(i));
  }

  [[nodiscard]] std::vector<float> filtered_with(const tap_set& taps) const {
    std::vector<float> filtered(length);
    for (std::size_t n = 0; n != length; ++n) {
      for (std::size_t k = 0; k != tap_count; ++k) filtered[n] += taps[k] * window_[n + halo - k];
    }
    return filtered;
  }

  static tap_set set(std::uint64_t generation) { return taps_of(generation, tap_values::varying); }

  [[nodiscard]] std::string verdict(const std::vector<float>& filtered, generations used = seventh) const {
    return find_mismatch(window_, filtered, used, tap_values::varying).value_or("accepted");
  }

 private:
  std::vector<float> window_ = std::vector<float>(length + halo);
};

TEST_F(filter_service_check, accepts_one_whole_set) { EXPECT_EQ(verdict(filtered_with(set(7))), "accepted"); }

TEST_F(filter_service_check, rejects_a_single_tap_from_a_neighbouring_set) {
  for (const tap_set& neighbour : {set(6), set(8)}) {
    for (std::size_t k = 0; k != tap_count; ++k) {
      tap_set mixture = set(7);
      mixture[k] = neighbour[k];
      EXPECT_PRED_FORMAT2(IsSubstring, "but set 7", verdict(filtered_with(mixture))) << "tap " << k;
    }
  }
}

TEST_F(filter_service_check, rejects_a_whole_set_that_the_order_rules_out) {
  for (const std::uint64_t seen : {5U, 9U}) {
    const generations used{.seen = seen, .oldest_allowed = 6, .newest_allowed = 8};
    EXPECT_PRED_FORMAT2(IsSubstring, "between sets 6 and 8", verdict(filtered_with(set(seen)), used));
  }
}

TEST_F(filter_service_check, names_a_sample_that_is_wrong_in_its_last_bit) {
  for (const std::size_t n : {std::size_t{0}, std::size_t{1023}, std::size_t{1024}, length - 1}) {
    std::vector<float> filtered = filtered_with(set(7));
    filtered[n] = std::nextafter(filtered[n], std::numeric_limits<float>::infinity());
    EXPECT_PRED_FORMAT2(IsSubstring, "sample " + std::to_string(n) + " is", verdict(filtered));
  }
}

TEST_F(filter_service_check, rejects_a_nan_in_place_of_a_number) {
  std::vector<float> filtered = filtered_with(set(7));
  filtered[10] = canonical_nan;
  EXPECT_PRED_FORMAT2(IsSubstring, "sample 10 is nan", verdict(filtered));
}

}  // namespace
}  // namespace filter_service
