#include <cuda/experimental/stf.cuh>

#include "peers/peers.hpp"
#include "workloads/chain.hpp"
#include "workloads/mixed_ledger.hpp"
#include "workloads/round_trip.hpp"

namespace bench {
namespace {

namespace stf = cuda::experimental::stf;

template <class T>
using data = stf::logical_data<stf::slice<T>>;

/// CCCL 3.2 adds an entry to a table, without its lock, when one of its streams first waits for another. That
/// crashes if threads do it at once (NVIDIA/cccl pull request 9186), so add every entry before they start.
void fill_table_of_waits([[maybe_unused]] stf::stream_ctx& tasks) {
#if CCCL_VERSION / 1000 == 3002
  constexpr int before_any_event = -1;  // so that no wait is skipped
  auto& resources = tasks.async_resources();
  std::vector<std::ptrdiff_t> streams;
  for (const bool for_kernels : {true, false}) {
    for (const auto& each : resources.get_device_stream_pool(0, for_kernels)) streams.push_back(each.id);
  }
  for (const std::ptrdiff_t behind : streams) {
    for (const std::ptrdiff_t ahead : streams)
      resources.validate_sync_and_update(behind, ahead, before_any_event);
  }
#endif
}

/// One stream context with default settings, which all threads share.
class context {
 public:
  context() { fill_table_of_waits(tasks); }
  context(const context&) = delete;
  context& operator=(const context&) = delete;
  ~context() { tasks.finalize(); }

  template <class T>
  data<T> make(std::size_t count = 1) {
    data<T> made = tasks.logical_data(stf::shape_of<stf::slice<T>>(count));
    tasks.task(made.write())->*[&](cudaStream_t s, auto all) {
      check_cuda(cudaMemsetAsync(all.data_handle(), 0, count * sizeof(T), s));
    };
    return made;
  }

  /// Calls `use(span)` on this thread once the data is here.
  template <class Access, class Use>
  void on_host(Access access, Use use) {
    tasks.task(stf::exec_place::host(), access)->*[&](cudaStream_t s, auto all) {
      check_cuda(cudaStreamSynchronize(s));
      use(std::span(all.data_handle(), all.size()));
    };
  }

  template <class T>
  T first_of(data<T>& from) {
    T found{};
    on_host(from.read(), [&](auto all) { found = all[0]; });
    return found;
  }

  stf::stream_ctx tasks;
};

/// A context's fence is not for several threads, and a read would add copies that the others do not pay for.
void wait_for_device() { check_cuda(cudaDeviceSynchronize()); }

class stf_chain : public client {
 public:
  stf_chain(context& shared, unsigned thread) : shared_(shared), state_(shared.make<word>()), chain_(thread) {}

  void run_job() override {
    shared_.tasks.task(state_.rw())->*[value = chain_.next()](cudaStream_t s, auto state) {
      launch_fold(s, state.data_handle(), value);
    };
  }
  void finish() override { wait_for_device(); }
  void verify() override { chain_.verify(shared_.first_of(state_)); }

 protected:
  context& shared_;
  data<word> state_;
  chain chain_;
};

struct stf_model : context {
  static constexpr word weight = 0x5eed;

  stf_model() {
    on_host(weights.write(), [](auto all) { all[0] = weight; });
  }

  data<word> weights = make<word>();
};

class stf_reader : public stf_chain {
 public:
  stf_reader(stf_model& model, unsigned thread) : stf_chain(model, thread), weights_(model.weights) {}

  void run_job() override {
    const word value = chain_.next(stf_model::weight);
    shared_.tasks.task(weights_.read(), state_.rw())->*[value](cudaStream_t s, auto weights, auto state) {
      launch_fold(s, state.data_handle(), value, weights.data_handle());
    };
  }

 private:
  data<word> weights_;
};

struct stf_cells : context {
  stf_cells() {
    while (buffers.size() != cell_count) buffers.push_back(make<cell>());
  }

  mixed_ledger ledger;
  std::vector<data<cell>> buffers;
};

class stf_mixer : public mixed_client {
 public:
  stf_mixer(stf_cells& cells, unsigned thread) : mixed_client(cells.ledger, thread), cells_(cells) {}

  void finish() override { wait_for_device(); }

 private:
  void enqueue(const mixed_job& job) override {
    auto& buffers = cells_.buffers;
    cells_.tasks.task(buffers[job.first].read(), buffers[job.second].read(), buffers[job.target].rw())
            ->*[&](cudaStream_t s, auto first, auto second, auto target) {
                  launch_mix(s, first.data_handle(), second.data_handle(), target.data_handle(), job.terms);
                };
  }

  cell read_cell(std::size_t index) override { return cells_.first_of(cells_.buffers[index]); }

  stf_cells& cells_;
};

class stf_requester : public client {
 public:
  stf_requester(context& shared, unsigned thread) : shared_(shared), payload_(thread) {}

  void run_job() override {
    shared_.on_host(in_.write(), [&](auto all) { payload_.fill_next(all); });
    shared_.tasks.task(in_.read(), out_.write())->*[](cudaStream_t s, auto in, auto out) {
      launch_transform(s, in.data_handle(), out.data_handle(), request_samples);
    };
    shared_.on_host(out_.read(), [&](auto all) { payload_.verify(all); });
  }

 private:
  context& shared_;
  data<sample> in_ = shared_.make<sample>(request_samples);
  data<sample> out_ = shared_.make<sample>(request_samples);
  payload payload_;
};

}  // namespace

void add_cudastf(workload& work) {
  const auto add = [&](std::string_view name, team_factory make) {
    if (work.name == name) work.peers.push_back({"cudastf", std::move(make), {{8, 5.0}, {64, 5.0}}});
  };
  add("private", team_of<context, stf_chain>());
  add("weights", team_of<stf_model, stf_reader>());
  add("mixed", team_of<stf_cells, stf_mixer>());
  add("request", team_of<context, stf_requester>());
}

}  // namespace bench
