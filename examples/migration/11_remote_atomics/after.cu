// Each atomic is a job, from any thread. A window hands a buffer to the remote writers and takes it back.
// Run it as `migration_11_after [PROCESSES]`, or under mpirun.

#include <tasuki/shmem.hpp>
#include <tasuki/tasuki.hpp>

#include "processes.hpp"

using namespace example;

namespace {

constexpr int threads = 8;
constexpr int draws = 25;

int pass_around_the_ring(tasuki::shmem::world& world) {
  const auto word = world.make_buffer<int>(1);
  auto window = world.open(word);
  window.at((world.rank() + 1) % world.size(), 0).add(42);
  window.close();  // every process's jobs have ended
  return word.host_read()[0];
}

/// Gives how many tickets were drawn exactly once.
std::ptrdiff_t draw_tickets(tasuki::shmem::world& world, std::size_t total) {
  const auto counter = world.make_buffer<std::size_t>(1);
  const auto tally = world.make_buffer<int>(total);
  {
    const auto tickets = world.open(counter);
    const auto tallies = world.open(tally);
    on_threads(threads, [&](int) {
      for (int draw = 0; draw != draws; ++draw) {
        const std::size_t ticket = tickets.at(0, 0).fetch_inc().get();
        for (int rank = 0; rank != world.size(); ++rank) tallies.at(rank, ticket).inc();
      }
    });
  }
  return std::ranges::count(tally.host_read(), 1);
}

status run(tasuki::shmem::world& world) {
  const int drawn = world.size() * threads * draws;
  const int received = pass_around_the_ring(world);
  const std::ptrdiff_t once = draw_tickets(world, static_cast<std::size_t>(drawn));
  std::printf("process %d: its word is %d; %td of %d tickets were drawn once\n", world.rank(), received, once,
              drawn);
  return verdict(received != 42 || once != drawn, "remote updates were lost");
}

}  // namespace

int main(int argc, char** argv) {
  if (std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMI_SIZE") != nullptr) {
    need_gpu();
    tasuki::runtime rt;
    tasuki::shmem::world world(rt);
    return run(world);
  }
  const int size = process_count(argc, argv);
  auto& mail = mailbox<tasuki::shmem::unique_id>::make();
  return in_processes(size, [&](int rank) {
    need_gpu();
    tasuki::runtime rt;
    const auto id = mail.share(rank, [] { return tasuki::shmem::make_unique_id(); });
    tasuki::shmem::world world(rt, id, rank, size);
    return run(world);
  });
}
