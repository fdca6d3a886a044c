#pragma once

// One client makes small requests while a load keeps the GPU or its driver busy.

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <tasuki/tasuki.hpp>
#include <vector>

#include "workloads/round_trip.hpp"

namespace bench {

/// Work that may hold a request up. One thread at a time uses it. Its constructor loads every kernel that it
/// needs beyond the request's, since a first launch stalls all threads. Any member may throw `wrong_result`.
class load {
 public:
  load() = default;
  load(const load&) = delete;
  load& operator=(const load&) = delete;
  virtual ~load() = default;

  /// Untimed, before a series of steps.
  virtual void start() {}

  /// Waits for some more of the work, and says how much that was, in the scenario's `unit`.
  virtual double step() = 0;

  /// Untimed, after the series. Leaves the GPU idle, and checks what the steps did not.
  virtual void finish() {}
};

struct request_kind {
  std::size_t samples = request_samples;
  tasuki::priority level = tasuki::priority::urgent;

  [[nodiscard]] std::size_t bytes() const { return samples * sizeof(sample); }
  [[nodiscard]] bool is_urgent() const { return level == tasuki::priority::urgent; }
};

/// What tasuki must keep beside a load. Every part that is set counts.
struct beside_floor {
  std::optional<double> p99_us{};
  std::optional<double> added_p99_us{};  ///< Over the p99 of the request alone.
  std::optional<double> longest_us{};
  std::optional<double> load_ratio{};  ///< The least for the load's rate, over its rate in naive CUDA.
};

/// A load, and the requests that are measured beside it, one kind after another.
struct scenario {
  std::string_view load_name;
  std::string_view unit;
  std::vector<request_kind> requests{request_kind{}};
  beside_floor floor;
  tasuki::options settings{};
  std::function<std::unique_ptr<load>(tasuki::runtime&)> with_tasuki;
  /// The same work in plain CUDA, with nothing paced or reserved.
  std::function<std::unique_ptr<load>()> naive;
};

/// Serves as either factory of a `scenario`.
template <class Load>
inline constexpr auto load_of = [](auto&... runtime) { return std::make_unique<Load>(runtime...); };

struct beside_workload {
  std::string_view name;
  std::string_view summary;
  std::vector<scenario> scenarios;
};

beside_workload beside_copies_workload();
beside_workload beside_kernels_workload();
beside_workload beside_growth_workload();
beside_workload beside_flood_workload();

}  // namespace bench
