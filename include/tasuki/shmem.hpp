#pragma once

// Remote atomics between processes, on NVSHMEM. Link `tasuki::shmem`.

#include <array>
#include <chrono>
#include <cstddef>
#include <memory>
#include <source_location>
#include <string>
#include <tasuki/runtime.hpp>
#include <tasuki/shmem/window.hpp>
#include <utility>

namespace tasuki::shmem {

/// What the processes of one world find each other by. Send its bytes to the others in any way.
struct unique_id {
  std::array<std::byte, 128> bytes{};
};

/// For one process of the world to call. It begins to listen on the network interface that
/// `NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME` names. Throws `unsupported` if it cannot.
[[nodiscard]] unique_id make_unique_id(std::source_location where = std::source_location::current());

struct options {
  /// Device memory for all symmetric buffers, taken at the start. The same in every process, and not zero.
  /// It is outside the runtime's limits.
  std::size_t heap_bytes = std::size_t{64} << 20;
  /// Bounds each wait of a collective call, the start included.
  std::chrono::nanoseconds timeout = std::chrono::minutes(10);
};

/// This process's place among several, each with a runtime. A process joins one world in its life, and the
/// runtime must outlive it. Thread-safe.
///
/// A *collective* call blocks until every process has made it, so all must make the same ones in the same
/// order. If they differ, all throw `invalid_argument`. If the call fails in one process, the others throw
/// `dependency_failed`. If one does not come, the others throw `timed_out` and the world is *broken*: from then
/// on its calls throw `shut_down` everywhere. It also breaks if one process closes a window or leaves
/// while another makes a different call, or if a runtime shuts down with a window open.
///
/// Collective calls wait on the host and keep no kernel running. The deadlock check does not see across
/// processes. A program must not start NVSHMEM itself.
class world {
  using location = std::source_location;

 public:
  /// Collective. Joins the processes that `mpirun` started, or stands alone without a launcher. Throws
  /// `unsupported` on the CPU backend, for a second world, if NVSHMEM cannot start, and if the cards have
  /// neither native atomics nor a transport; and `out_of_memory` if the heap does not fit.
  explicit world(runtime& rt, const options& settings = {}, location where = location::current());

  /// The same with no launcher, as number `rank` of `size` processes.
  world(runtime& rt, const unique_id& id, int rank, int size, const options& settings = {},
        location where = location::current());

  /// Collective. During an exception it waits for nobody, and breaks the world. Buffers that outlive it stay
  /// valid, and then NVSHMEM keeps its memory until the process ends.
  ~world();

  world(const world&) = delete;
  world& operator=(const world&) = delete;

  [[nodiscard]] int rank() const noexcept;
  [[nodiscard]] int size() const noexcept;

  /// Collective. A `device` buffer of zeros that every process has its own copy of. It is tracked like any
  /// other, and dropping it is not collective. Its place is used again once all have dropped it. Throws
  /// `out_of_memory` if the heap is full in any process.
  template <class T>
  [[nodiscard]] buffer<T> make_buffer(std::size_t count, std::string name = {},
                                      location where = location::current()) {
    static_assert(!std::is_const_v<T>, "only adopted memory can have const elements");
    return detail::internals::make<buffer<T>>(allocate(count, sizeof(T), std::move(name), where));
  }

  /// Collective. Waits for this process's earlier uses of the buffer, as a write lease does, and hands all the
  /// copies to remote writers until the window closes. Throws `invalid_argument` unless it is a buffer of this
  /// world, or a slice of one.
  template <class T>
  [[nodiscard]] window<T> open(const buffer<T>& symmetric, location where = location::current()) {
    return detail::internals::make<window<T>>(
        detail::window_ref(state_, detail::internals::of(symmetric), where));
  }

  /// Collective. It waits for the processes to get here, and not for their jobs.
  void barrier(location where = location::current());

 private:
  friend detail::internals;
  explicit world(std::shared_ptr<detail::membership> state) noexcept;

  detail::buffer_ref allocate(std::size_t count, std::size_t element_size, std::string name, location where);

  std::shared_ptr<detail::membership> state_;
  int exceptions_at_start_ = std::uncaught_exceptions();
};

}  // namespace tasuki::shmem
