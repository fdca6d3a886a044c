#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "inspect/claim_tree.hpp"
#include "inspect/wait_graph.hpp"
#include "memory/storage.hpp"
#include "sched/waiting.hpp"

namespace tasuki::detail {

/// The threads that hold something and are asleep. None can leave while an analysis runs.
using blocked_threads = std::vector<std::pair<const thread_record*, const wait*>>;

/// Builds the part of the wait graph that some question reaches, from the live queues.
///
/// Other threads keep running meanwhile, and yet it finds no cycle that was never there: a task waits only for
/// older tasks and for those that have what it needs until they end, so its edges can vanish but not appear.
/// Every other edge leaves a thread that is held still.
class wait_analysis {
 public:
  using node = wait_graph::node;

  enum class question : std::uint8_t {
    thread_wait,  ///< Queued jobs that wait for memory count as ending, since the review fails them if need be.
    memory_review,
    destruction,  ///< No lease ever ends, no time limit helps, and every thread goes on.
  };

  /// The time limit of `asker`'s own wait is no way out.
  wait_analysis(question asked, const blocked_threads& blocked, const thread_record* asker = nullptr);

  node of(const thread_record& thread);
  node of(task& call);

  /// Takes in all that the memory on its way back to that runtime waits for. A cycle through a wait for memory
  /// passes through that.
  void reach_from_returning(scheduler& runtime, side which) { returning(runtime, which); }

  /// Call after the nodes of interest have been asked for. False if it has stopped because `is_moot`.
  bool solve(function_ref<bool> is_moot = {});

  /// All the tasks that the question has reached.
  [[nodiscard]] const std::vector<task_ptr>& reached() const noexcept { return kept_; }
  [[nodiscard]] bool is_stuck(node asked) const { return graph_.is_stuck(asked); }
  /// By node.
  [[nodiscard]] std::vector<bool> on_cycles() const { return graph_.on_cycles(); }

  /// Whether the answer rests on room, memory, a group, a pool or a shutdown, and so can change while every
  /// thread sleeps.
  [[nodiscard]] bool may_change() const noexcept { return may_change_; }

  /// One line per step of a cycle through this node, or none if there is no such cycle.
  [[nodiscard]] std::vector<std::string> cycle_through(node start) const;

 private:
  /// The claims before some place on some of a buffer's bytes.
  struct queue_view {
    claim_queue::filter covers;
    std::uint64_t reach;  // how much further than asked it went
    claim_tree claims;
  };
  struct pool_view {
    std::shared_ptr<member_pool> members;
    std::vector<task_ptr> holders;
    node any_member;
  };
  struct flight_view {
    std::vector<waiter_ptr> stalled;
    node any_place;
  };
  struct page_view {
    task_ptr first;
    node room = 0;
  };
  /// Memory that is on its way back. Each part has a node that says whether it gets there.
  struct returning_memory {
    std::vector<std::pair<node, std::size_t>> parts;
    std::map<staging_key, node> staging;
  };

  /// The edges are added later, by `expand`, so that a long chain of jobs needs no deep recursion.
  node add(std::function<void(node)> expand, std::function<std::string()> label = {});

  void expand_wait(node from, const thread_record& thread, const wait& in);
  void expand_task(node from, task& call);
  void expand_shutdown(node from, scheduler& runtime);

  const claim_tree& view_of(tracked_buffer& buffer, byte_range range, std::uint64_t before);
  node of_grant(const buffer_ptr& buffer, const claim& wanted, std::uint64_t place);
  node of_prefix(const claim_tree::use_list& uses, std::size_t length, bool only_writes);
  void add_lease_wait(node from, task& owner, bool is_attached);
  void add_page_wait(node from, task& call);
  void add_flight_wait(node from, task& call);
  void add_member_wait(node from, task& call);
  node of_release(const resource::entry& entry);
  void add_room_wait(node from, task& call);
  node of_fewer_jobs(scheduler& runtime, std::optional<group_id> among, std::size_t limit,
                     std::function<std::string()> label = {});
  node of_worker();
  node of_memory(task& needy);
  const returning_memory& returning(scheduler& runtime, side which);

  question asked_;
  const blocked_threads& blocked_;
  const thread_record* asker_;
  bool may_change_ = false;
  wait_graph graph_;
  std::vector<std::pair<node, std::function<void(node)>>> unexpanded_;
  std::unordered_map<node, std::function<std::string()>> labels_;
  std::unordered_map<const void*, node> known_;  // by thread or task
  std::deque<queue_view> views_;
  std::map<std::uint64_t, const queue_view*> widest_views_;  // by buffer
  std::map<std::tuple<const claim_tree::use_list*, std::size_t, bool>, node> prefixes_;
  std::unordered_map<const member_pool*, pool_view> pools_;
  std::unordered_map<const tenant*, flight_view> flights_;
  std::map<std::tuple<const scheduler*, std::optional<group_id>, std::size_t>, node> fewer_jobs_;
  std::map<std::pair<const scheduler*, side>, returning_memory> returning_;
  // By slack and shared staging.
  std::map<std::tuple<const returning_memory*, std::size_t, std::set<node>>, node> memory_;
  std::unordered_map<const scheduler*, page_view> page_lines_;
  std::optional<node> worker_;
  std::vector<task_ptr> kept_;
};

}  // namespace tasuki::detail
