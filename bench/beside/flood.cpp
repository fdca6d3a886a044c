// Another tenant has far more work than the GPU can take. Its jobs do not depend on each other.

#include <array>
#include <chrono>
#include <cstddef>
#include <utility>
#include <vector>

#include "beside/filling_kernel.hpp"
#include "beside/scenario.hpp"

namespace bench {
namespace {

constexpr std::chrono::milliseconds flood_job_time{1};
constexpr std::size_t flood_jobs = 10'000;
constexpr std::size_t flood_in_flight = 2;

/// A ring of jobs, each with a count of its own. A step waits for the oldest, and submits another in its place.
class tasuki_flood : public load {
 public:
  explicit tasuki_flood(tasuki::runtime& rt)
      : rt_(rt),
        tenant_(rt.make_group({.name = "flood", .max_pending = flood_jobs, .max_in_flight = flood_in_flight})),
        blocks_run_(rt.make_buffer<word>(flood_jobs)) {
    // On the whole buffer, so that no job of the flood has its count to zero first.
    submit_on(blocks_run_).wait();
    ++ring_.front().launches;
  }

  /// After a failure, the runtime would otherwise wait for the whole backlog.
  ~tasuki_flood() override { cancel_backlog(); }  // NOLINT(bugprone-exception-escape): only in a forked child

  void start() override {
    for (std::size_t i = 0; i != flood_jobs; ++i) submit_next();
    // What has ended meanwhile must not count toward the rate. The bound is for a host that cannot catch up.
    for (std::size_t i = 0; i != flood_jobs && ring_[oldest_].latest.done(); ++i) replace_oldest();
  }

  double step() override {
    replace_oldest();
    return 1;
  }

  void finish() override {
    cancel_backlog();
    for (place& each : ring_) {
      if (each.latest) std::exchange(each.latest, {}).wait();
    }
    const auto blocks_run = blocks_run_.host_read();
    for (std::size_t i = 0; i != flood_jobs; ++i) kernel_.verify(blocks_run[i], ring_[i].launches);
  }

 private:
  struct place {
    tasuki::job latest;
    word launches = 0;
  };

  tasuki::job submit_on(const tasuki::buffer<word>& counts) {
    return rt_.with(tasuki::writes(counts))
        .group(tenant_)
        .droppable()
        .submit([kernel = kernel_](tasuki::stream s, auto blocks_run) { kernel.launch(s, blocks_run.data()); });
  }

  void submit_next() {
    ring_[oldest_].latest = submit_on(blocks_run_.slice(oldest_, 1));
    ++ring_[oldest_].launches;
    oldest_ = (oldest_ + 1) % flood_jobs;
  }

  void replace_oldest() {
    ring_[oldest_].latest.wait();
    submit_next();
  }

  void cancel_backlog() {
    for (place& each : ring_) {
      if (!each.latest || !each.latest.cancel()) continue;
      each.latest = {};
      --each.launches;
    }
  }

  tasuki::runtime& rt_;
  tasuki::group tenant_;
  filling_kernel kernel_{1, flood_job_time};
  tasuki::buffer<word> blocks_run_;
  std::vector<place> ring_ = std::vector<place>(flood_jobs);
  std::size_t oldest_ = 0;
};

/// The same jobs, on as many streams as tasuki's may have in flight. More would share a hardware queue with the
/// request, and make the baseline look worse. A launch cannot be taken back, so the backlog is shorter.
class naive_flood : public load {
 public:
  naive_flood() { run(1); }

  double step() override {
    constexpr unsigned backlog_per_stream = 128;
    run(backlog_per_stream);
    return backlog_per_stream * flood_in_flight;
  }

  void finish() override { kernel_.verify(download(blocks_run_.get()), launches_); }

 private:
  void run(unsigned jobs_per_stream) {
    for (unsigned i = 0; i != jobs_per_stream; ++i) {
      for (const plain_stream& each : streams_) kernel_.launch(each.get(), blocks_run_.get());
    }
    launches_ += jobs_per_stream * flood_in_flight;
    for (const plain_stream& each : streams_) each.drain();
  }

  filling_kernel kernel_{1, flood_job_time};
  std::array<plain_stream, flood_in_flight> streams_;
  cuda_memory<word> blocks_run_ = make_device<word>();
  word launches_ = 0;
};

}  // namespace

beside_workload beside_flood_workload() {
  return {.name = "beside_flood",
          .summary = "a group with 2 in flight keeps 10,000 jobs of 1 ms queued; the request is not urgent",
          .scenarios = {{.load_name = "flood",
                         .unit = "jobs",
                         .requests = {{.level = tasuki::priority::normal}},
                         .floor = {.p99_us = 3000},
                         .with_tasuki = load_of<tasuki_flood>,
                         .naive = load_of<naive_flood>}}};
}

}  // namespace bench
