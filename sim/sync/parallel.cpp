// Takes the place of src/sync/parallel.cpp.

#include "sync/parallel.hpp"

#include <deque>
#include <vector>

#include "machine/chance.hpp"
#include "sync/event_count.hpp"
#include "sync/process.hpp"

namespace tasuki::detail::parallel {
namespace {

/// Its members need no lock, since a thread loses its turn only at a step.
class worker_pool {
 public:
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  void enqueue(void (*run)()) {
    queue_.push_back(run);
    if (threads_.size() < size_) threads_.emplace_back("worker", [this] { serve(); });
    changed_.notify_one();
  }

  void stop() {
    size_ = 0;
    changed_.notify_all();
    threads_.clear();
  }

 private:
  void serve() {
    for (;;) {
      void (*run)() = nullptr;
      changed_.wait_until(never, [&] {
        if (queue_.empty()) return size_ == 0;
        run = queue_.front();
        queue_.pop_front();
        return true;
      });
      if (run == nullptr) return;
      run();
    }
  }

  std::size_t size_ = sim::between(1, 3);
  std::deque<void (*)()> queue_;
  event_count changed_;
  std::vector<service_thread> threads_;
};

}  // namespace

void start() {}
bool helps_with_loops() { return false; }
void prepare_exit_from_tbb() {}

void enqueue(void (*run)()) { immortal<worker_pool>().enqueue(run); }
std::size_t workers() { return immortal<worker_pool>().size(); }

void for_pieces(std::size_t count, void (*part)(void*, std::size_t, std::size_t), void* context) {
  part(context, 0, count);
}

}  // namespace tasuki::detail::parallel

void sim::stop_workers() { tasuki::detail::immortal<tasuki::detail::parallel::worker_pool>().stop(); }
