#include "workloads/mixed_ledger.hpp"

#include <string>

namespace bench {

void mixed_client::run_job() {
  const std::size_t first = random_() % cell_count;
  std::size_t second = first;
  while (second == first) second = random_() % cell_count;
  std::size_t target = first;
  while (target == first || target == second) target = random_() % cell_count;
  const word tag = random_();

  enqueue(
      {first, second, target, {tag, ledger_[first].writes, ledger_[second].writes, ledger_[target].writes}});
  ++ledger_[target].writes;
  ledger_[target].tags += tag;
}

void mixed_client::verify() {
  if (thread_ != 0) return;  // the cells are the whole team's, so once is enough
  for (std::size_t index = 0; index != cell_count; ++index) {
    const cell found = read_cell(index);
    const ledger_entry& promised = ledger_[index];
    const std::string buffer = "buffer " + std::to_string(index);
    // A lost job also makes later ones count faults, so it is the first thing to rule out.
    if (found.version != 2 * promised.writes || found.tags != promised.tags) {
      throw wrong_result("a job was lost or doubled: " + buffer + " had " + std::to_string(found.version / 2) +
                         " writes from " + std::to_string(promised.writes) + " jobs");
    }
    if (found.faults != 0) {
      throw wrong_result(std::to_string(found.faults) + " jobs that wrote " + buffer +
                         " overlapped or overtook a conflicting job");
    }
  }
}

}  // namespace bench
