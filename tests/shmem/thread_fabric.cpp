#include "shmem/thread_fabric.hpp"

#include <barrier>
#include <cstring>
#include <mutex>

#include "shmem/membership.hpp"
#include "support/support.hpp"

namespace tasuki::testing {

using detail::atomic_kind;
using detail::note;

struct rank_on_thread::shared {
  explicit shared(std::size_t count)
      : heaps(count, std::vector<std::uint64_t>(largest_heap / sizeof(std::uint64_t), UINT64_MAX)),
        boards(count, std::vector<note>(detail::board_rows * count)),
        meeting(static_cast<std::ptrdiff_t>(count)) {}

  std::byte* heap_of(int owner) {
    return reinterpret_cast<std::byte*>(heaps[static_cast<std::size_t>(owner)].data());
  }

  std::vector<std::vector<std::uint64_t>> heaps;
  std::mutex guard;  // of the boards alone, so that ThreadSanitizer sees a heap that is used out of turn
  std::vector<std::vector<note>> boards;
  std::atomic<int> stopped{0};
  std::barrier<> meeting;
};

namespace {

template <class Word>
Word perform_atomic(Word& target, atomic_kind kind, Word value, Word expected) {
  const std::atomic_ref atomic(target);
  constexpr auto relaxed = std::memory_order_relaxed;  // the handoff must do the ordering
  using enum atomic_kind;
  if (kind == fetch) return atomic.load(relaxed);
  if (kind == set || kind == swap) return atomic.exchange(value, relaxed);
  if (kind == inc || kind == fetch_inc) return atomic.fetch_add(1, relaxed);
  if (kind == add || kind == fetch_add) return atomic.fetch_add(value, relaxed);
  if (kind == bit_and || kind == fetch_and) return atomic.fetch_and(value, relaxed);
  if (kind == bit_or || kind == fetch_or) return atomic.fetch_or(value, relaxed);
  if (kind == bit_xor || kind == fetch_xor) return atomic.fetch_xor(value, relaxed);
  atomic.compare_exchange_strong(expected, value, relaxed);
  return expected;
}

template <class Word>
void perform_order(std::byte* target, const detail::atomic_order& order) {
  const Word before = perform_atomic(*reinterpret_cast<Word*>(target), order.kind,
                                     static_cast<Word>(order.operand), static_cast<Word>(order.expected));
  if (order.fetched != nullptr) *order.fetched = before;
}

class thread_fabric final : public detail::fabric {
 public:
  thread_fabric(std::shared_ptr<rank_on_thread::shared> all, int rank, detail::atomic_routes routes)
      : all_(std::move(all)), rank_(rank), routes_(routes) {}

  identity start() override { return {rank_, static_cast<int>(all_->heaps.size()), 0, nullptr}; }
  std::byte* make_heap(std::size_t /*bytes*/) override { return all_->heap_of(rank_); }
  void stop() override { ++all_->stopped; }
  std::size_t largest_heap(std::size_t sharers) override { return rank_on_thread::largest_heap / sharers; }

  void post(stream on, std::size_t row, const note& mine) override {
    for_each(on, 1, [all = all_, row, mine, rank = static_cast<std::size_t>(rank_)](std::size_t) {
      const std::lock_guard lock(all->guard);
      for (auto& board : all->boards) board[(row * all->boards.size()) + rank] = mine;
    });
  }
  void collect(stream on, device_span<note> into) override {
    for_each(on, 1, [all = all_, into, rank = static_cast<std::size_t>(rank_)](std::size_t) {
      const std::lock_guard lock(all->guard);
      std::ranges::copy(all->boards[rank], into.data());
    });
  }
  void find_routes(stream on, device_span<detail::atomic_routes> into) override {
    for_each(on, 1, [into, routes = routes_](std::size_t) { into[0] = routes; });
  }
  void zero(stream on, device_span<std::byte> memory) override {
    for_each(on, memory.size(), [memory](std::size_t i) { memory[i] = {}; });
  }
  void apply(stream on, const detail::atomic_order& order) override {
    std::byte* const target = all_->heap_of(order.rank) + (order.word - all_->heap_of(rank_));
    for_each(on, 1, [target, order](std::size_t) {
      (order.bytes == 4 ? perform_order<std::uint32_t> : perform_order<std::uint64_t>)(target, order);
    });
  }

 private:
  std::shared_ptr<rank_on_thread::shared> all_;
  int rank_;
  detail::atomic_routes routes_;
};

}  // namespace

shmem::world rank_on_thread::join(shmem::options settings) {
  const detail::call_site call{"world", std::source_location::current()};
  detail::check_options(settings, call);
  return detail::internals::make<shmem::world>(std::make_shared<detail::membership>(
      rt, options{.backend = backend_kind::cpu}, std::make_shared<thread_fabric>(all_, rank, routes), settings,
      call));
}

int rank_on_thread::stopped() const { return all_->stopped.load(); }

void rank_on_thread::meet() const { all_->meeting.arrive_and_wait(); }

void on_ranks(int count, const std::function<void(rank_on_thread&)>& work) {
  const auto all = std::make_shared<rank_on_thread::shared>(static_cast<std::size_t>(count));
  on_threads(static_cast<std::size_t>(count), [&](std::size_t rank) {
    rank_on_thread self(all, static_cast<int>(rank));
    EXPECT_EQ(text_of([&] { work(self); }), "") << "in process " << rank;
  });
}

}  // namespace tasuki::testing
