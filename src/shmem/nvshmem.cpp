// Starts a world on NVSHMEM. Most of its errors end the process, so what can be is checked first.

#include <nvshmem_host.h>

#include <atomic>
#include <bit>
#include <optional>
#include <string_view>
#include <tasuki/shmem.hpp>

#include "base/text.hpp"
#include "shmem/membership.hpp"
#include "shmem/nvshmem_kernels.hpp"
#include "shmem/nvshmem_settings.hpp"

namespace tasuki {
namespace detail {
namespace {

std::atomic<bool> has_made_id{false};

struct place_by_id {
  nvshmemx_uniqueid_t id;
  int rank;
  int size;
};

class nvshmem_fabric final : public fabric {
 public:
  explicit nvshmem_fabric(const std::optional<place_by_id>& place) : place_(place) {}

  identity start() override {
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    unsigned flags = 0;
    if (place_) {
      nvshmemx_set_attr_uniqueid_args(place_->rank, place_->size, &place_->id, &attributes);
      flags = NVSHMEMX_INIT_WITH_UNIQUEID;
    } else if (nvshmem::must_ask_for_mpi()) {
      flags = NVSHMEMX_INIT_WITH_MPI_COMM;
    }
    // Only the host library's start returns its errors, and some of those only through the status. The second
    // call then has nothing left to do but to tell the kernels.
    nvshmemx_init_attr_t* const given = flags == 0 ? nullptr : &attributes;
    if (nvshmemx_hostlib_init_attr(flags, given) != 0 || nvshmemx_init_status() < NVSHMEM_STATUS_IS_INITIALIZED)
      throw error(errc::unsupported, "NVSHMEM did not start; NVSHMEM_DEBUG=INFO makes it say why");
    nvshmemx_init_attr(flags, given);

    const int size = nvshmem_n_pes();
    board_ = static_cast<note*>(nvshmem_calloc(board_rows * static_cast<std::size_t>(size), sizeof(note)));
    if (board_ == nullptr) throw error(errc::out_of_memory, "NVSHMEM has no memory");
    // NVSHMEM only enqueues the zeros, and they could land on a note from any process.
    cudaStreamSynchronize(cudaStreamLegacy);
    nvshmem_barrier_all();
    self_ = {nvshmem_my_pe(), size, gpu_number(), nullptr};
    cudaStreamCreateWithFlags(&self_.idle_stream, cudaStreamNonBlocking);
    nvshmem::load_kernels();
    return self_;
  }

  std::size_t largest_heap(std::size_t sharers) override {
    std::size_t free = 0;
    std::size_t total = 0;
    cudaMemGetInfo(&free, &total);
    return nvshmem::largest_heap(free / sharers);
  }

  std::byte* make_heap(std::size_t bytes) override {
    heap_ = static_cast<std::byte*>(nvshmem_align(256, bytes));
    if (heap_ == nullptr)
      throw error(errc::out_of_memory, concat("NVSHMEM refused a heap of ", bytes, " bytes"));
    return heap_;
  }

  void stop() override {
    nvshmem_free(heap_);
    nvshmem_free(board_);
    cudaStreamDestroy(self_.idle_stream);
    nvshmem_finalize();
    nvshmemx_hostlib_finalize();
  }

  void post(stream on, std::size_t row, const note& mine) override {
    nvshmem::post(on, board_ + (row * static_cast<std::size_t>(self_.size)) + self_.rank, mine);
  }
  void collect(stream on, device_span<note> into) override { nvshmem::collect(on, board_, into); }
  void find_routes(stream on, device_span<atomic_routes> into) override { nvshmem::find_routes(on, into); }
  void zero(stream on, device_span<std::byte> memory) override {
    cudaMemsetAsync(memory.data(), 0, memory.size(), on);
  }
  void apply(stream on, const atomic_order& order) override { nvshmem::apply(on, order); }

 private:
  static std::uint64_t gpu_number() {
    int device = 0;
    cudaDeviceProp properties{};
    cudaGetDevice(&device);
    cudaGetDeviceProperties(&properties, device);
    return std::hash<std::string_view>()({properties.uuid.bytes, sizeof properties.uuid.bytes});
  }

  std::optional<place_by_id> place_;
  identity self_{};
  note* board_ = nullptr;
  std::byte* heap_ = nullptr;
};

std::shared_ptr<membership> join(runtime& rt, const std::optional<place_by_id>& place,
                                 const shmem::options& settings, const call_site& call) {
  check_options(settings, call);
  if (rt.backend() != backend_kind::cuda)
    throw call.failure(errc::unsupported, "NVSHMEM needs a GPU, and this runtime is on the CPU backend");
  if (!place && has_made_id.load())  // NVSHMEM would crash
    throw call.failure(errc::invalid_argument, "a process that has called make_unique_id must join by an id");
  nvshmem::check_plugin(place.has_value(), call);
  options device{.backend = backend_kind::cuda};
  rt.with().launch([&](stream /*where*/) { cudaGetDevice(&device.device); }, call.where);

  // Started a second time, NVSHMEM would keep the first time's processes whatever it was told.
  static std::atomic<bool> tried{false};
  if (tried.exchange(true) || nvshmemx_init_status() != NVSHMEM_STATUS_NOT_INITIALIZED)
    throw call.failure(errc::unsupported, "this process has started NVSHMEM before, and can do so only once");
  return std::make_shared<membership>(rt, device, std::make_shared<nvshmem_fabric>(place), settings, call);
}

place_by_id checked_place(const shmem::unique_id& id, int rank, int size, const call_site& call) {
  if (rank < 0 || rank >= size)
    throw call.failure(errc::invalid_argument,
                       concat("there is no rank ", rank, " among ", size, " processes"));
  const nvshmemx_uniqueid_t blank = NVSHMEMX_UNIQUEID_INITIALIZER;
  const auto given = std::bit_cast<nvshmemx_uniqueid_t>(id);
  if (given.version != blank.version)
    throw call.failure(errc::invalid_argument, "the id is not from make_unique_id");
  return {given, rank, size};
}

}  // namespace
}  // namespace detail

shmem::unique_id shmem::make_unique_id(std::source_location where) {
  const detail::call_site call{"make_unique_id", where};
  detail::nvshmem::check_plugin(true, call);
  detail::has_made_id = true;
  nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
  if (nvshmemx_get_uniqueid(&id) != 0) {
    throw call.failure(errc::unsupported, "NVSHMEM cannot listen; see NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME");
  }
  return std::bit_cast<unique_id>(id);
}

shmem::world::world(runtime& rt, const options& settings, location where)
    : state_(detail::join(rt, std::nullopt, settings, {"world", where})) {}

shmem::world::world(runtime& rt, const unique_id& id, int rank, int size, const options& settings,
                    location where)
    : state_(detail::join(rt, detail::checked_place(id, rank, size, {"world", where}), settings,
                          {"world", where})) {}

}  // namespace tasuki
