#include "device_kit.cuh"

using namespace cases;

namespace {

template <class Enqueue>
cudaGraph_t capture(cudaStream_t on, Enqueue enqueue) {
  ok(cudaStreamBeginCapture(on, cudaStreamCaptureModeGlobal));
  enqueue();
  cudaGraph_t made = nullptr;
  ok(cudaStreamEndCapture(on, &made));
  return made;
}

cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t made = nullptr;
  ok(cudaGraphInstantiate(&made, graph));
  ok(cudaGraphDestroy(graph));
  return made;
}

RACE_CASE(graph_beside_a_stream, streams) {
  const rig r;
  ok(cudaGraphLaunch(instantiate(capture(r.one, [&] { r.write_x(r.one); })), r.one));
  if (mended) follow(r.two, r.one);
  r.read_x(r.two);
}

RACE_CASE(later_replay_of_a_graph, streams) {
  const rig r;
  const cudaGraphExec_t reader = instantiate(capture(r.one, [&] { r.read_x(r.one); }));
  for (int round = 0; round != 3; ++round) ok(cudaGraphLaunch(reader, r.one));
  ok(cudaDeviceSynchronize());
  r.write_x(r.two);
  ok(cudaGraphLaunch(reader, mended ? r.two : r.one));
}

RACE_CASE(branches_of_a_graph, streams) {
  const rig r;
  const auto forked = [&] {
    follow(r.two, r.one);
    r.write_x(r.one);
    if (mended) follow(r.two, r.one);
    ok(cudaMemcpyAsync(r.y, r.x, bytes, cudaMemcpyDefault, r.two));
    follow(r.one, r.two);
    r.write_x(r.one);
  };
  ok(cudaGraphLaunch(instantiate(capture(r.one, forked)), r.one));
}

RACE_CASE(children_of_a_graph, streams) {
  const rig r;
  cudaGraph_t parent = nullptr;
  ok(cudaGraphCreate(&parent, 0));
  cudaGraphNode_t fill = nullptr;
  cudaGraphNode_t first = nullptr;
  cudaGraphNode_t second = nullptr;
  const cudaMemsetParams zeros{r.x, 0, 0, 1, bytes, 1};
  ok(cudaGraphAddMemsetNode(&fill, parent, nullptr, 0, &zeros));
  ok(cudaGraphAddChildGraphNode(&first, parent, &fill, 1, capture(r.one, [&] { r.write_x(r.one); })));
  ok(cudaGraphAddChildGraphNode(&second, parent, mended ? &first : &fill, 1,
                                capture(r.one, [&] { r.read_x(r.one); })));
  cudaGraphExec_t whole = nullptr;
  ok(cudaGraphInstantiate(&whole, parent));
  ok(cudaGraphLaunch(whole, r.one));
}

RACE_CASE(two_executables, streams) {
  const rig r;
  const auto writer = [&] { return instantiate(capture(r.one, [&] { r.write_x(r.one); })); };
  const cudaGraphExec_t first = writer();
  const cudaGraphExec_t second = mended ? first : writer();
  ok(cudaGraphLaunch(first, r.one));
  ok(cudaGraphLaunch(second, r.two));
}

RACE_CASE(event_node_too_early, streams) {
  const rig r;
  const cudaEvent_t event = make_event();
  const auto with_event = [&] {
    if (mended) r.write_x(r.one);
    ok(cudaEventRecordWithFlags(event, r.one, cudaEventRecordExternal));
    if (!mended) r.write_x(r.one);
  };
  ok(cudaGraphLaunch(instantiate(capture(r.one, with_event)), r.one));
  ok(cudaStreamWaitEvent(r.two, event));
  r.read_x(r.two);
}

RACE_CASE(graph_waits_for_an_event, streams) {
  const rig r;
  r.write_x(r.one);
  const cudaEvent_t written = event_after(r.one);
  const auto reader = [&] {
    if (mended) ok(cudaStreamWaitEvent(r.two, written, cudaEventWaitExternal));
    r.read_x(r.two);
  };
  ok(cudaGraphLaunch(instantiate(capture(r.two, reader)), r.two));
}

RACE_CASE(graphs_download_read_early, host) {
  const rig r;
  int* const staging = pinned();
  const auto download = [&] {
    ok(cudaMemsetAsync(r.x, 1, bytes, r.one));
    ok(cudaMemcpyAsync(staging, r.x, bytes, cudaMemcpyDefault, r.one));
  };
  ok(cudaGraphLaunch(instantiate(capture(r.one, download)), r.one));
  if (mended) ok(cudaStreamSynchronize(r.one));
  peek(staging);
}

CLEAN_CASE(graph_with_a_host_node_and_memory) {
  const rig r;
  int* const staging = pinned();
  const cudaGraphExec_t graph = instantiate(capture(r.one, [&] {
    int* block = nullptr;
    ok(cudaMallocAsync(&block, bytes, r.one));
    put<<<1, count, 0, r.one>>>(block);
    ok(cudaMemcpyAsync(staging, block, bytes, cudaMemcpyDefault, r.one));
    ok(cudaLaunchHostFunc(r.one, [](void* at) { ++*static_cast<int*>(at); }, staging));
    ok(cudaMemcpyAsync(r.x, staging, bytes, cudaMemcpyDefault, r.one));
    ok(cudaFreeAsync(block, r.one));
  }));
  for (const cudaStream_t each : {r.one, r.two, r.one}) ok(cudaGraphLaunch(graph, each));
  ok(cudaDeviceSynchronize());
  expect(peek(staging) == 2);
}

}  // namespace
