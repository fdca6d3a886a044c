#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "race/blocking.hpp"
#include "race/bodies.hpp"
#include "race/events.hpp"
#include "race/memory_map.hpp"
#include "race/timelines.hpp"

namespace tasuki::race {

/// A piece of work, or one access by the host. Its members are the analysis's own.
struct operation {
  origin_ptr by;
  moment at;
  vector_clock after;            ///< It includes `at`.
  std::uint64_t begun = 0;       ///< The host's step that follows its call, and the one at which...
  std::uint64_t described = 0;   ///< ...its footprint came, or 0.
  std::uint64_t waited_for = 0;  ///< ...the host was known to have waited for it, or 0.
  footprint touched{};
  std::vector<std::pair<byte_range, bool>> guards{};
  std::shared_ptr<const body> in{};
  bool is_stray = false;
  std::size_t weight = 0;
};
using operation_ptr = std::shared_ptr<operation>;

/// Finds races in a stream of events, which are its calls and those of `order()`. Not thread-safe.
///
/// Work is *begun* when it is enqueued, and *described* once its footprint is known, which for a kernel is when
/// it has ended. In between it is *pending*. Pending work may turn out to have waited for a flag or to have set
/// one, and so to order other work. A conflict is therefore a *suspect* until no pending work could clear it.
class analysis {
 public:
  /// Past these the oldest work is forgotten, and new suspects are dropped.
  static constexpr std::size_t max_work_per_stream = 2048;
  static constexpr std::size_t max_bytes = std::size_t{128} << 20;
  static constexpr std::size_t max_suspects = 1024;
  static constexpr std::size_t max_guards_per_work = 256;

  explicit analysis(listener& out) noexcept : out_(out) {}

  /// After a wait of the host's, call `settle`.
  timelines& order() noexcept { return order_; }
  [[nodiscard]] std::uint64_t now() const { return order_.clock_of(timelines::host).count(timelines::host); }
  [[nodiscard]] const memory_map& memory() const noexcept { return memory_; }

  operation_ptr begin(handle stream, origin_ptr by, std::shared_ptr<const body> in = nullptr);
  void describe(const operation_ptr& work, footprint touched);
  /// The call that enqueued it has returned.
  void call_has_waited(const operation& work, blocking how);
  /// Whether it is behind one that has not ended.
  [[nodiscard]] bool follows_host_function(const operation& work) const;

  /// A host function is a wait of the host's, and what follows it may count on whatever any thread did before
  /// its end.
  void host_function_starts(const operation& work);
  void host_function_ends(const operation_ptr& work);

  /// An access that has taken some time is held only against work from before that step of the host's.
  void host_touches(byte_range bytes, bool writes, const origin_ptr& by, std::uint64_t began = UINT64_MAX);
  [[nodiscard]] bool is_on_host(const byte_set& bytes) const;

  void allocate(const allocation& made);
  /// By the host, which must have waited for the memory's users.
  void release(byte_range bytes, const origin_ptr& by);
  void forget(byte_range bytes) { memory_.remove(bytes); }
  void allocate_on(handle stream, const allocation& made);
  void free_on(handle stream, std::size_t address, const origin_ptr& by);

  void add_buffer(handle runtime, handle buffer, byte_range bytes, std::string description);
  void remove_buffer(handle buffer) { buffers_.remove(buffer); }
  /// The job of this work ends with what that stream has so far.
  void end_body(const std::vector<operation_ptr>& work, handle stream);

  /// Ends guards, reports suspects and forgets work, as far as it can.
  void settle();
  /// For the program's end. Reports the suspects that no pending work could clear.
  void finish();

  [[nodiscard]] std::size_t suspects() const noexcept { return suspects_.size(); }
  [[nodiscard]] std::size_t bytes_kept() const noexcept { return weight_; }

 private:
  struct suspect {
    operation_ptr first;
    operation_ptr second;
    std::uint64_t arose;
    finding report;
    operation_ptr awaits{};
  };

  /// Pending work that may yet order its two sides, or null.
  [[nodiscard]] operation_ptr may_clear(const suspect& open, bool by_signals) const;
  void judge_suspects(bool may_signals_come);
  [[nodiscard]] std::vector<operation_ptr> unordered_with(const operation& work) const;
  operation_ptr access_by_host(footprint touched, const origin_ptr& by);
  void link(moment later, vector_clock earlier);
  void follow_flags(const operation& work, const std::vector<operation_ptr>& others);
  bool compare(const operation_ptr& one, const operation_ptr& other);
  void check_freed(const operation& work);
  void check_body(const operation& work, bool stray);
  void guard(operation& work);
  void unguard(operation& work);
  void forget_oldest(std::deque<operation_ptr>& of_stream);

  listener& out_;
  timelines order_;
  memory_map memory_;
  buffer_map buffers_;
  std::vector<std::deque<operation_ptr>> kept_;     // by timeline, oldest first
  std::map<std::uint64_t, operation_ptr> pending_;  // by `begun`
  std::vector<suspect> suspects_;
  std::size_t weight_ = 0;
};

}  // namespace tasuki::race
