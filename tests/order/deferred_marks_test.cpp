#include "order/deferred_marks.hpp"

#include <array>
#include <list>
#include <random>

#include "support/support.hpp"

namespace tasuki::testing::deferred_marks_test {
namespace {

using detail::failure_ptr;

TEST(deferred_marks, merged_in_any_order_they_do_what_the_changes_would_one_by_one) {
  constexpr std::size_t bytes = 24;
  for (unsigned seed = 0; seed != 200; ++seed) {
    std::mt19937 random(seed);
    const auto new_cause = [] { return std::make_shared<const detail::failure>(errc::job_failed, ""); };
    std::array<failure_ptr, bytes> model;
    detail::failure_map failures;
    std::fill_n(model.begin(), bytes / 2, new_cause());
    failures.mark({0, bytes / 2}, model[0]);

    std::list<detail::deferred_marks> changes;
    for (int i = 0; i != 12; ++i) {
      const std::size_t begin = random() % bytes;
      const std::size_t end = begin + 1 + (random() % std::min<std::size_t>(6, bytes - begin));
      const failure_ptr cause = random() % 3 == 0 ? nullptr : new_cause();
      changes.emplace_back(detail::byte_range{begin, end}, cause);
      for (std::size_t at = begin; at != end; ++at) model[at] = cause && model[at] ? model[at] : cause;
    }
    while (changes.size() != 1) {
      const auto earlier =
          std::next(changes.begin(), static_cast<std::ptrdiff_t>(random() % (changes.size() - 1)));
      earlier->absorb(*std::next(earlier));
      changes.erase(std::next(earlier));
    }
    changes.front().apply_to(failures);
    for (std::size_t at = 0; at != bytes; ++at)
      ASSERT_EQ(failures.find({at, at + 1}), model[at]) << "seed " << seed;
  }
}

}  // namespace
}  // namespace tasuki::testing::deferred_marks_test
