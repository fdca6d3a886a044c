# Mistakes that would give a wrong result in silence, or pages of errors, must stop the compiler with a message.

set(program [[
#include <tasuki/tasuki.hpp>
using namespace tasuki;
struct item {
  device_span<int> out;
  int value;
};
void set(stream s, device_span<int> out, int value);
void set_all(stream s, batch<item> jobs);
void mistake(runtime& rt, const buffer<int>& data, int value) {
  const graph setting(rt, set);
  const batch_kind<item> kind(rt, set_all);
  const auto call = rt.with(writes(data));
  @code@
}
]])

set(compiler ${CMAKE_CXX_COMPILER} -fsyntax-only)
list(TRANSFORM tasuki_headers PREPEND -I OUTPUT_VARIABLE includes)

function(refuses name message code)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "${program}" @ONLY)
  add_test(NAME mistake.${name}
    COMMAND ${compiler} -std=c++20 ${includes} ${name}.cpp)
  set_tests_properties(mistake.${name} PROPERTIES TIMEOUT 120
    PASS_REGULAR_EXPRESSION "static assertion failed[^\n]*${message}")
endfunction()

refuses(batch_as_a_graphs_value "no view of host data" [[
  const graph all(rt, set_all);
  const batch_kind<item> replayed(rt, [all](stream s, batch<item> jobs) { all(jobs)(s); });]])
refuses(proxy_as_a_graphs_value "no user-defined conversion" "call.submit(setting(std::vector<bool>(1)[0]));")
refuses(proxy_as_a_batched_value "of just those types" [[
  struct proxy { const int* to; operator int() const; };
  call.submit(kind(proxy{&value}));]])
refuses(pointer_that_a_member_would_read_late "of just those types" [[
  struct gain { gain(const int* from); int value; };
  struct scaled { device_span<int> out; gain by; };
  call.submit(batch_kind<scaled>(rt, [](stream, batch<scaled>) {})(&value));]])
refuses(item_with_a_reference "with no reference" [[
  struct borrowing { device_span<int> out; const int& value; };
  const batch_kind<borrowing> none;]])
refuses(returned_graph_job "would never run" "call.launch([&](stream, auto) { return setting(value); });")
refuses(returned_batched_job "would never run" "call.submit([&](stream, auto) { return kind(value); });")
refuses(job_returned_by_a_kinds_function "would never run"
  "const batch_kind<item> idle(rt, [&](stream, batch<item>) { return setting(value); });")
refuses(graph_with_too_few_values "a graph's body must take" "call.launch(setting());")
refuses(graph_on_a_foreign_stream "for launch or submit" "call.launch_on(nullptr, setting(value));")
refuses(item_too_large_for_a_launch "must fit in 4,000 bytes" [[
  struct large { char bytes[4000]; };
  const batch_kind<large> too_large(rt, per_block([](const large&, thread_block) {}));]])
refuses(named_function_for_each "by its host address" [[
  void element(std::size_t);
  call.launch([](stream s, auto) { for_each(s, 1, element); });]])
refuses(named_function_per_block "by its host address" [[
  void one(const item&, thread_block);
  const per_block each(one);]])
refuses(union_as_a_proxy "no user-defined conversion" [[
  union proxy { const int* to; operator int() const; };
  call.submit(setting(proxy{&value}));]])
refuses(item_with_a_reference_that_has_a_default "with no reference" [[
  static const int one = 1;
  struct borrowing { device_span<int> out; const int& value = one; };
  const batch_kind<borrowing> none;]])
refuses(kind_without_per_block "in per_block" "const batch_kind<item> bare(rt, [](const item&, thread_block) {});")
refuses(kind_with_a_mutable_function "is not mutable"
  "const batch_kind<item> counting(rt, [value](stream, batch<item>) mutable { ++value; });")
refuses(per_block_without_its_threads "and a thread_block"
  "const batch_kind<item> alone(rt, per_block([](const item&) {}));")
refuses(graph_without_a_stream "a tasuki::stream first" "const graph bare(rt, [](device_span<int>) {});")
refuses(range_without_a_table "gives a device_span<const"
  "rt.with(writes(std::vector{data, data})).submit(kind(value));")
set(pooled "const pool<int> members(rt, 2, [](std::size_t) { return 0; }); const auto one = rt.with(one_of(members), writes(data));")
refuses(two_pools "only one pool" "${pooled} static_cast<void>(rt.with(one_of(members), one_of(members)));")
refuses(pool_without_one_of "a pool in one_of" "${pooled} static_cast<void>(rt.with(members));")
refuses(member_by_value "member by reference" [[
  struct context { int uses; };
  const pool<context> members(rt, 2, [](std::size_t) { return context{}; });
  rt.with(one_of(members), writes(data)).submit([](stream, context mine, auto) { ++mine.uses; });]])
refuses(factory_without_an_index "takes a std::size_t" "const pool<int> members(rt, 2, [] { return 0; });")
refuses(pool_with_a_graph "not for a graph or a batch" "${pooled} one.launch(setting(value));")
refuses(pool_with_a_batch "not for a graph or a batch" "${pooled} one.submit(kind(value));")
refuses(pool_with_a_lease "is for launch, submit and on_host" "${pooled} static_cast<void>(one.lease());")
refuses(pool_on_a_foreign_stream "is for launch, submit and on_host"
  "${pooled} one.launch_on(nullptr, [](stream, int&, auto) {});")

if(TASUKI_WITH_CUDA)
  set(compiler ${CMAKE_CUDA_COMPILER} -x cu --ptx -arch=sm_75)
  refuses(kernel_with_an_argument_missing "do not match the kernel" [[
    void (*kernel)(device_span<int>, int) = nullptr;
    call.launch([&](stream s, device_span<int> out) { launch_kernel(s, {}, kernel, out); });]])
  list(APPEND compiler --extended-lambda)
  refuses(host_function_in_a_portable_lambda "" [[
    struct table { static int look_up(int); };
    call.launch([](stream s, device_span<int> out) {
      for_each(s, 1, [=] TASUKI_HOST_DEVICE(std::size_t) { out[0] = table::look_up(1); });
    });]])
  set_tests_properties(mistake.host_function_in_a_portable_lambda PROPERTIES
    PASS_REGULAR_EXPRESSION "error[^\n]*calling a __host__ function")
endif()
