#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "backend/backend.hpp"

namespace tasuki::detail {

/// The backend calls that can fail.
enum class operation : std::uint8_t {
  create_stream,
  create_event,
  record,
  wait,
  query,
  drain,
  allocate,
  copy,
  fill,
  prefetch,
  run,
  capture,
  instantiate,
  replay,
  preload,
};

/// Passes every call on to another backend. A wrapper overrides `before`, or the calls that it cares about.
class forwarding_backend : public backend {
 public:
  explicit forwarding_backend(std::unique_ptr<backend> inner) noexcept : inner_(std::move(inner)) {}

  [[nodiscard]] device_info info() const override { return inner_->info(); }

  void reserve_multiprocessors(unsigned count) override { inner_->reserve_multiprocessors(count); }
  stream_id create_stream(priority level) override {
    return via(operation::create_stream).create_stream(level);
  }
  event_id create_event() override { return via(operation::create_event).create_event(); }
  void record(event_id event, stream_id stream) override { via(operation::record).record(event, stream); }
  void wait(stream_id stream, event_id event) override { via(operation::wait).wait(stream, event); }
  bool has_happened(event_id event) override { return via(operation::query).has_happened(event); }
  void drain(stream_id stream) override { via(operation::drain).drain(stream); }
  void probe() override { inner_->probe(); }
  void on_reset(const std::function<void(const failure&)>& handler) override { inner_->on_reset(handler); }

  void* allocate(memory_kind kind, std::size_t bytes) override {
    return via(operation::allocate).allocate(kind, bytes);
  }
  void release(memory_kind kind, void* memory, std::size_t bytes) noexcept override {
    inner_->release(kind, memory, bytes);
  }

  void* reserve(memory_kind kind, std::size_t bytes) override {
    return via(operation::allocate).reserve(kind, bytes);
  }
  void unreserve(memory_kind kind, void* base, std::size_t bytes) noexcept override {
    inner_->unreserve(kind, base, bytes);
  }
  bool map(memory_kind kind, void* at, std::size_t bytes) override {
    return via(operation::allocate).map(kind, at, bytes);
  }
  std::size_t available(memory_kind kind) override { return inner_->available(kind); }
  void unmap(memory_kind kind, void* at, std::size_t bytes) noexcept override {
    inner_->unmap(kind, at, bytes);
  }
  void share(const void* memory, std::size_t bytes, int device) override {
    inner_->share(memory, bytes, device);
  }
  void trim_graph_memory() noexcept override { inner_->trim_graph_memory(); }

  void note_reused(memory_kind kind, void* memory, std::size_t bytes) noexcept override {
    inner_->note_reused(kind, memory, bytes);
  }
  void note_freed(memory_kind kind, void* memory, std::size_t bytes) noexcept override {
    inner_->note_freed(kind, memory, bytes);
  }
  bool pin(void* memory, std::size_t bytes) override { return via(operation::allocate).pin(memory, bytes); }
  void unpin(void* memory) noexcept override { inner_->unpin(memory); }
  void halt() noexcept override { inner_->halt(); }
  bool may_unmap() noexcept override { return inner_->may_unmap(); }
  void stall(stream_id stream, std::chrono::nanoseconds time) override { inner_->stall(stream, time); }

  void copy(stream_id stream, void* to, const void* from, std::size_t bytes, side destination) override {
    via(operation::copy).copy(stream, to, from, bytes, destination);
  }
  void copy_all(stream_id stream, std::span<const copy_order> copies, side destination) override {
    via(operation::copy).copy_all(stream, copies, destination);
  }
  void copy_across(stream_id stream, const copy_order& wanted, std::optional<int> from_device) override {
    via(operation::copy).copy_across(stream, wanted, from_device);
  }
  void fill(stream_id stream, void* device_memory, std::uint8_t value, std::size_t bytes) override {
    via(operation::fill).fill(stream, device_memory, value, bytes);
  }
  void prefetch(stream_id stream, void* managed_memory, std::size_t bytes, side destination) override {
    via(operation::prefetch).prefetch(stream, managed_memory, bytes, destination);
  }

  void run(stream_id stream, const body& work) override { via(operation::run).run(stream, work); }

  capture_result capture(stream_id stream, const body& work) override {
    return via(operation::capture).capture(stream, work);
  }
  bool leave_capture(stream_id stream) override { return inner_->leave_capture(stream); }
  graph_ptr instantiate(const device_graph& captured) override {
    return via(operation::instantiate).instantiate(captured);
  }
  bool replay(stream_id stream, const device_graph& executable) override {
    return via(operation::replay).replay(stream, executable);
  }

  stream_id foreign_stream(void* handle) override { return inner_->foreign_stream(handle); }
  event_id foreign_event(void* handle) override { return inner_->foreign_event(handle); }
  void check_foreign_memory(memory_kind kind, const void* memory, std::size_t bytes) override {
    inner_->check_foreign_memory(kind, memory, bytes);
  }
  bool knows_memory(const void* address) override { return inner_->knows_memory(address); }

  void preload(const void* kernel, kernel_finder find, bool whole_module) override {
    via(operation::preload).preload(kernel, find, whole_module);
  }
  void begin_range(const std::string& name) noexcept override { inner_->begin_range(name); }
  void end_range() noexcept override { inner_->end_range(); }

 protected:
  /// May throw `failure` to keep the call from happening.
  virtual void before(operation /*call*/) {}

  [[nodiscard]] backend& inner() const noexcept { return *inner_; }

 private:
  backend& via(operation call) {
    before(call);
    return *inner_;
  }

  std::unique_ptr<backend> inner_;
};

}  // namespace tasuki::detail
