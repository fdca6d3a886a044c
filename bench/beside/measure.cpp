#include "beside/measure.hpp"

#include <future>
#include <memory>

#include "harness/clocks.hpp"
#include "harness/quantile.hpp"

namespace bench {
namespace {

using std::chrono::steady_clock;
using seconds = std::chrono::duration<double>;

constexpr std::chrono::microseconds request_period{200};
constexpr unsigned warm_up_requests = 100;

/// As `tasuki_requester`, with a priority on each of its three calls.
class ranked_requester : public client {
 public:
  ranked_requester(tasuki::runtime& rt, request_kind kind)
      : rt_(rt),
        level_(kind.level),
        in_(rt.make_buffer<sample>(kind.samples)),
        out_(rt.make_buffer<sample>(kind.samples)) {}

  void run_job() override {
    auto request = rt_.with(tasuki::overwrites(in_)).priority(level_).lease();
    payload_.fill_next(request.span());
    request.release();
    rt_.with(tasuki::reads(in_), tasuki::overwrites(out_))
        .priority(level_)
        .launch([](tasuki::stream s, auto x, auto y) { launch_transform(s, x.data(), y.data(), x.size()); });
    const auto reply = rt_.with(tasuki::reads(out_)).priority(level_).lease();
    payload_.verify(reply.span());
  }

 private:
  tasuki::runtime& rt_;
  tasuki::priority level_;
  tasuki::buffer<sample> in_;
  tasuki::buffer<sample> out_;
  payload payload_{0};
};

/// A thread keeps one of a runtime's streams for as long as it lives, so each part gets a new one.
template <class Part>
auto on_new_thread(Part part) {
  return std::async(std::launch::async, std::move(part));
}

/// Begins a request in each period. One that overruns is followed at once, and the periods that it missed are
/// not made up for: a burst of quick requests after each stall would hide the stalls from the p99.
template <class Predicate>
series request_until(client& requester, const Predicate& is_over) {
  std::vector<double> latencies_us;
  latencies_us.reserve(std::size_t{1} << 15U);
  const clocks start = clocks::now();
  do {
    const auto began = steady_clock::now();
    requester.run_job();
    latencies_us.push_back(microseconds(steady_clock::now() - began).count());
    while (steady_clock::now() - began < request_period) {
      // A sleep this short would overshoot by much of the period.
    }
  } while (!is_over());
  const clocks spent = clocks::now() - start;

  const auto count = static_cast<double>(latencies_us.size());
  return {.requests = latencies_us.size(),
          .per_second = count / seconds(spent.wall).count(),
          .p50_us = median(latencies_us),
          .p99_us = quantile(latencies_us, 0.99),
          .longest_us = quantile(latencies_us, 1),
          .cpu_us = spent.cpu.count() / count};
}

/// Gives the load's rate.
double run_steps(load& work, std::chrono::milliseconds length) {
  const auto start = steady_clock::now();
  double amount = work.step();
  while (steady_clock::now() - start < length) amount += work.step();
  return amount / seconds(steady_clock::now() - start).count();
}

beside_figures measure_one(client& requester, load& work, std::chrono::milliseconds length) {
  for (unsigned i = 0; i != warm_up_requests; ++i) requester.run_job();
  const auto alone_until = steady_clock::now() + (length / 4);
  const series alone = request_until(requester, [&] { return steady_clock::now() >= alone_until; });

  on_new_thread([&] { work.start(); }).get();
  std::future<double> rate = on_new_thread([&] { return run_steps(work, length); });
  const series beside =
      request_until(requester, [&] { return rate.wait_for(seconds::zero()) == std::future_status::ready; });
  const double load_per_second = rate.get();
  on_new_thread([&] { work.finish(); }).get();
  requester.finish();
  return {alone, beside, load_per_second};
}

template <class MakeLoad, class MakeRequester>
std::vector<beside_figures> measure_all(const scenario& what, std::chrono::milliseconds length,
                                        const MakeLoad& make_load, const MakeRequester& make_requester) {
  const std::unique_ptr<load> work = on_new_thread(make_load).get();
  std::vector<beside_figures> all;
  all.reserve(what.requests.size());
  for (const request_kind kind : what.requests)
    all.push_back(on_new_thread([&] { return measure_one(*make_requester(kind), *work, length); }).get());
  return all;
}

}  // namespace

std::vector<beside_figures> measure_with_tasuki(const scenario& what, std::chrono::milliseconds length) {
  tasuki::runtime rt(what.settings);
  return measure_all(
      what, length, [&] { return what.with_tasuki(rt); },
      [&](request_kind kind) { return std::make_unique<ranked_requester>(rt, kind); });
}

std::vector<beside_figures> measure_naive(const scenario& what, std::chrono::milliseconds length) {
  return measure_all(what, length, what.naive, [](request_kind kind) {
    return std::make_unique<hand_requester>(nothing{}, 0U, kind.samples, launch_transform, 1U,
                                            kind.is_urgent() ? plain_stream::urgent() : plain_stream());
  });
}

}  // namespace bench
