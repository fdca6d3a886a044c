#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

/// The GPU's answer is not the one that the jobs should have given.
class wrong_result : public std::runtime_error {
 public:
  explicit wrong_result(const std::string& text) : std::runtime_error("wrong result: " + text) {}
};

/// One thread's part of a workload. It lasts for all rounds, and one thread at a time uses it. The alignment
/// keeps two threads' counters off one cache line.
class alignas(64) client {
 public:
  client() = default;
  client(const client&) = delete;
  client& operator=(const client&) = delete;
  virtual ~client() = default;

  /// Enqueues one job in an open loop. In a closed loop, also waits for the reply and checks it.
  virtual void run_job() = 0;

  /// Waits until the GPU has finished every job of this client.
  virtual void finish() {}

  /// Throws `wrong_result` unless the data is as the jobs so far should have left it. Every client of the team
  /// has finished by then.
  virtual void verify() {}
};

/// One implementation of a workload, set up for a number of threads.
struct team {
  std::shared_ptr<void> shared;  ///< What the clients refer to. Declared first, so that it outlives them.
  std::vector<std::unique_ptr<client>> clients;

  void verify() const {
    for (const auto& each : clients) each->verify();
  }
};

using team_factory = std::function<team(unsigned threads)>;

/// The `Shared` of clients that have nothing in common.
struct nothing {};

/// Makes teams of one `Shared` and a `Client(shared, thread, settings...)` for each thread.
template <class Shared, class Client, class... Settings>
team_factory team_of(Settings... settings) {
  return [=](unsigned threads) {
    const auto shared = std::make_shared<Shared>();
    team made{shared, {}};
    for (unsigned thread = 0; thread != threads; ++thread) {
      made.clients.push_back(std::make_unique<Client>(*shared, thread, settings...));
    }
    return made;
  };
}

}  // namespace bench
