#include "c/bodies.hpp"

#include <stdexcept>

#include "base/scope_exit.hpp"
#include "base/text.hpp"

namespace tasuki::c {
namespace {

struct running_body {
  tasuki_stream stream;
  std::exception_ptr lost_work;
};

thread_local running_body* current = nullptr;

}  // namespace

void run_body(void (*watch_module)(), stream where, detail::function_ref<int, tasuki_stream> function) {
  void* const native = detail::internals::of(where);
  const bool is_cuda = where.backend() == backend_kind::cuda;
  running_body running{{is_cuda ? static_cast<CUstream_st*>(native) : nullptr, is_cuda ? nullptr : native},
                       nullptr};
  const detail::scope_exit restore([outer = std::exchange(current, &running)] { current = outer; });
  if (watch_module != nullptr) watch_module();
  const int result = function(running.stream);
  if (running.lost_work) std::rethrow_exception(running.lost_work);
  if (result != 0) throw std::runtime_error(detail::concat("the function returned ", result));
}

std::vector<tasuki_span> spans_of(const detail::view* views, std::size_t count) {
  std::vector<tasuki_span> spans(count);
  for (std::size_t i = 0; i != count; ++i) spans[i] = {views[i].data, views[i].bytes};
  return spans;
}

}  // namespace tasuki::c

tasuki_status tasuki_for_each(tasuki_stream stream, size_t count, void (*each)(const void*, size_t),
                              const void* arguments, size_t argument_bytes) {
  using namespace tasuki;
  return c::guarded(__func__, [&] {
    if (c::current == nullptr) c::refuse("it works only in a body");
    try {
      if (stream.cuda != nullptr) detail::throw_unsupported("a GPU cannot run a C function: launch a kernel");
      if (stream.cpu == nullptr || stream.cpu != c::current->stream.cpu)
        c::refuse("the stream is not this body's");
      c::non_null(each, "the function");
      if (argument_bytes != 0 && arguments == nullptr) c::refuse("the arguments are null");
      const auto* const first = static_cast<const std::byte*>(arguments);
      detail::enqueue_loop({backend_kind::cpu, stream.cpu}, count,
                           [each, copy = std::vector(first, first + argument_bytes)](size_t begin, size_t end) {
                             for (size_t i = begin; i != end; ++i) each(copy.data(), i);
                           });
    } catch (const std::exception&) {
      c::current->lost_work = std::current_exception();
      throw;
    }
  });
}
