// Mistakes in the bodies of the library's jobs.

#include <cublas_v2.h>

#include <tasuki/tasuki.hpp>

#include "device_kit.cuh"

using namespace cases;
using tasuki::device_span;
using tasuki::overwrites;
using tasuki::reads;
using tasuki::writes;

namespace {

RACE_CASE(buffer_not_named, unnamed) {
  tasuki::runtime rt;
  const auto out = rt.make_buffer<int>(count);
  int* const table = on_device();
  const auto adopted = rt.adopt(table, count, nullptr);
  const auto body = [&](tasuki::stream s, device_span<int> to, auto...) {
    move<<<1, count, 0, s>>>(to.data(), table);
  };
  mended ? rt.with(overwrites(out), reads(adopted)).launch(body).wait()
         : rt.with(overwrites(out)).launch(body).wait();
}

RACE_CASE(past_the_end_of_a_slice, unnamed) {
  tasuki::runtime rt;
  const auto arena = rt.make_buffer<int>(2 * count);
  rt.with(writes(arena.slice(0, mended ? count : count - 1)))
      .submit([](tasuki::stream s, device_span<int> to) { put<<<1, count, 0, s>>>(to.data()); })
      .wait();
}

RACE_CASE(write_through_reads, read_only) {
  tasuki::runtime rt;
  const auto data = rt.make_buffer<int>(count);
  const auto body = [](tasuki::stream s, auto to) { put<<<1, count, 0, s>>>(const_cast<int*>(to.data())); };
  mended ? rt.with(writes(data)).launch(body).wait() : rt.with(reads(data)).launch(body).wait();
}

RACE_CASE(cublas_on_the_default_stream, stray_work) {
  tasuki::runtime rt;
  const auto data = rt.make_buffer<float>(count);
  cublasHandle_t blas = nullptr;
  ok(cublasCreate(&blas));
  rt.with(writes(data))
      .launch([&](tasuki::stream s, device_span<float> values) {
        if (mended) ok(cublasSetStream(blas, s));
        const float factor = 2;
        ok(cublasSscal(blas, count, &factor, values.data(), 1));
      })
      .wait();
}

CLEAN_CASE(forgotten_stream_that_the_library_orders) {
  tasuki::runtime rt;
  const auto data = rt.make_buffer<int>(count);
  int* const workspace = on_device();
  rt.with(writes(data)).launch([&](tasuki::stream, device_span<int> to) {
    move<<<1, count>>>(to.data(), workspace);
  });
  expect(data.host_read()[0] == 0);
}

}  // namespace

int main(int words_given, char** words) { return run(words_given, words); }
