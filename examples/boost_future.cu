// Turns jobs into boost::futures, which then combine with a program's other futures.

#define BOOST_THREAD_VERSION 4  // for `future::then`

#include <boost/thread/future.hpp>
#include <cstdio>
#include <stdexcept>
#include <tasuki/tasuki.hpp>
#include <utility>

namespace {

// Ready when the job has ended, with the exception that `wait` would throw.
boost::future<void> to_future(const tasuki::job& job) {
  boost::promise<void> promise;
  boost::future<void> future = promise.get_future();
  job.then([job, promise = std::move(promise)](std::error_code) mutable {
    try {
      job.wait();
    } catch (const tasuki::error& failure) {
      // By value: boost::current_exception would lose the type.
      return promise.set_exception(failure);
    }
    promise.set_value();
  });
  return future;
}

void count_up(tasuki::stream s, tasuki::device_span<int> out) {
  tasuki::for_each(s, out.size(), [=] TASUKI_HOST_DEVICE(std::size_t i) { out[i] = static_cast<int>(i); });
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): an unexpected one should end the example
  tasuki::runtime rt;
  tasuki::preload(rt);
  const auto numbers = rt.make_buffer<int>(100);

  int last = 0;
  rt.with(overwrites(numbers)).submit(count_up);
  const tasuki::job read =
      rt.with(reads(numbers)).on_host([&](std::span<const int> all) { last = all.back(); });
  // `sync` runs the continuation on the worker that ends the future. The default starts a thread for it.
  boost::future<int> doubled = to_future(read).then(boost::launch::sync, [&](boost::future<void> ended) {
    ended.get();
    return 2 * last;
  });
  boost::future<void> failing = to_future(rt.with().on_host([] { throw std::runtime_error("on purpose"); }));

  const int answer = doubled.get();
  std::printf("2 * 99 = %d\n", answer);
  try {
    failing.get();
  } catch (const tasuki::error& failure) {
    std::printf("as expected: %s\n", failure.what());
    return answer == 198 && failure.code() == tasuki::errc::job_failed ? 0 : 1;
  }
  return 1;
}
