#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <exception>

#include "command.hpp"
#include "machine/chance.hpp"
#include "machine/failure.hpp"
#include "machine/journal.hpp"
#include "machine/scheduler.hpp"
#include "programs/scenarios.hpp"
#include "sync/simulated_process.hpp"

namespace sim {
namespace {

const scenario& choose(const command& asked, std::uint64_t seed) {
  if (asked.scenario.empty()) return scenarios()[mix(seed, 1) % scenarios().size()];
  return *std::ranges::find(scenarios(), asked.scenario, &scenario::name);
}

void run_all(const char* program, const command& asked) {
  const auto start = std::chrono::steady_clock::now();
  std::uint64_t digest = 0;
  std::uint64_t all_steps = 0;
  std::uint64_t seed = asked.seed;
  for (std::uint64_t i = 0; i != asked.schedules; ++i, seed = mix(seed, 0)) {
    const scenario& chosen = choose(asked, seed);
    watch_for_failure({program, seed, chosen.name, asked.steps});
    run_process(seed, chosen.run);
    digest = mix(digest, journal_digest());
    all_steps += steps();
    if (asked.each) std::printf("seed %" PRIu64 ": %s %016" PRIx64 "\n", seed, chosen.name, journal_digest());
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::printf("%" PRIu64 " schedules passed: %" PRIu64 " steps in %.1f s\n", asked.schedules, all_steps,
              time.count());
  std::printf("digest: %016" PRIx64 "\n", digest);
}

}  // namespace
}  // namespace sim

int main(int argc, char** argv) try {
  // The seed alone decides a schedule.
  for (const char* name : {"TASUKI_CHECK", "TASUKI_SEED", "TASUKI_TRACE"})
    unsetenv(name);  // NOLINT(concurrency-mt-unsafe): there is one thread
  std::vector<std::string> names;
  for (const sim::scenario& each : sim::scenarios()) names.emplace_back(each.name);
  sim::run_all(argv[0], sim::parse_command(argc, argv, names));
  return 0;
} catch (const std::exception& problem) {
  std::fprintf(stderr, "tasuki-sim: %s\n", problem.what());
  return 2;
}
