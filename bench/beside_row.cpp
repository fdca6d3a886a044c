#include "beside_row.hpp"

#include <optional>

namespace bench {

bool beside_row::misses_floor() const {
  const auto exceeds = [](double value, std::optional<double> most) { return most && value > *most; };
  const beside_floor& floor = what->floor;
  const series& loaded = with_tasuki.beside;
  return exceeds(loaded.p99_us, floor.p99_us) ||
         exceeds(loaded.p99_us - with_tasuki.alone.p99_us, floor.added_p99_us) ||
         exceeds(loaded.longest_us, floor.longest_us) || load_ratio() < floor.load_ratio.value_or(0);
}

}  // namespace bench
