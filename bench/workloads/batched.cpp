// Requests on mapped memory, one or many in flight for each thread.

#include <vector>

#include "workloads/round_trip.hpp"
#include "workloads/workload.hpp"

namespace bench {
namespace {

constexpr std::size_t in_flight = 32;

struct batching_service {
  tasuki::runtime rt;
  tasuki::batch_kind<transform_job> transform = make_transform_kind(rt);
};

class batched_slot {
 public:
  /// A thread with one request in flight launches it, as in `request`. One with many queues them.
  batched_slot(batching_service& service, unsigned number, bool queued)
      : service_(&service), queued_(queued), in_(make_mapped()), out_(make_mapped()), payload_(number) {}

  void send() {
    fill(in_, payload_);
    const auto request = service_->rt.with(tasuki::reads(in_), tasuki::overwrites(out_));
    queued_ ? request.submit(service_->transform()) : request.launch(service_->transform());
  }
  void receive() const { check_reply(out_, payload_); }

 private:
  [[nodiscard]] tasuki::buffer<sample> make_mapped() const {
    return service_->rt.make_buffer<sample>(request_samples, {.placement = tasuki::placement::mapped});
  }

  batching_service* service_;
  bool queued_;
  tasuki::buffer<sample> in_;
  tasuki::buffer<sample> out_;
  payload payload_;
};

class hand_slot {
 public:
  /// A thread with one request in flight needs no event.
  hand_slot(const plain_stream& stream, unsigned number, bool by_event)
      : stream_(stream.get()), by_event_(by_event), payload_(number) {}

  void send() {
    payload_.fill_next({in_.get(), request_samples});
    launch_transform(stream_, in_.get(), out_.get(), request_samples);
    if (by_event_) check_cuda(cudaEventRecord(done_.get(), stream_));
  }
  void receive() const {
    check_cuda(by_event_ ? cudaEventSynchronize(done_.get()) : cudaStreamSynchronize(stream_));
    payload_.verify({out_.get(), request_samples});
  }

 private:
  cudaStream_t stream_;
  bool by_event_;
  payload payload_;
  plain_event done_ = make_event();
  cuda_memory<sample> in_ = make_pinned<sample>(request_samples);
  cuda_memory<sample> out_ = make_pinned<sample>(request_samples);
};

/// A job sends one request, and once all slots are in use waits for the oldest reply.
template <class Slot>
class ring : public client {
 public:
  void run_job() override {
    slots_[sent_++ % slots_.size()].send();
    if (sent_ - received_ == slots_.size()) receive();
  }
  void finish() override {
    while (received_ != sent_) receive();
  }

 protected:
  std::vector<Slot> slots_;

 private:
  void receive() { slots_[received_++ % slots_.size()].receive(); }

  std::size_t sent_ = 0;
  std::size_t received_ = 0;
};

unsigned slot_number(unsigned thread, std::size_t slot) {
  return static_cast<unsigned>((thread * in_flight) + slot);
}

class batched_ring : public ring<batched_slot> {
 public:
  batched_ring(batching_service& service, unsigned thread, std::size_t slots) {
    for (std::size_t i = 0; i != slots; ++i) slots_.emplace_back(service, slot_number(thread, i), slots != 1);
  }
};

class hand_ring : public ring<hand_slot> {
 public:
  hand_ring(nothing /*shared*/, unsigned thread, std::size_t slots) {
    for (std::size_t i = 0; i != slots; ++i) slots_.emplace_back(stream_, slot_number(thread, i), slots != 1);
  }

 private:
  plain_stream stream_;
};

}  // namespace

workload batched_workload() {
  return {.name = "batched",
          .summary = "request as a batched job on mapped buffers, closed loop",
          .latencies = sampling::every_job,
          .targets = {{1, 0.8}, {8, 1.0}, {.threads = 64, .floor = 2.3, .aim = 3.4, .max_p99 = 0.25}},
          .with_tasuki = team_of<batching_service, batched_ring>(std::size_t{1}),
          .by_hand = team_of<nothing, hand_ring>(std::size_t{1})};
}

workload batched_async_workload() {
  return {.name = "batched_async",
          .summary = "batched, with 32 requests in flight for each thread",
          .latencies = sampling::sparse,
          .targets = {{1, 2.0}, {8, 4.5, 10.0}},
          .with_tasuki = team_of<batching_service, batched_ring>(in_flight),
          .by_hand = team_of<nothing, hand_ring>(in_flight)};
}

}  // namespace bench
