#pragma once

// Turns a `call` into a call of the public API.

#include <array>
#include <optional>
#include <stop_token>
#include <tasuki/batch.hpp>
#include <tasuki/graph.hpp>
#include <tasuki/pool.hpp>
#include <tasuki/runtime.hpp>

#include "programs/call.hpp"
#include "programs/work.hpp"

namespace sim {

struct batch_item {
  tasuki::device_span<const word> in;
  tasuki::device_span<word> out;
  call* made;
  std::size_t words_per_cell;
};

struct paged_item {
  tasuki::device_span<const tasuki::device_span<const word>> in;
  tasuki::device_span<const tasuki::device_span<word>> out;
  call* made;
  std::size_t words_per_cell;
};

using graph_body = void(tasuki::stream, tasuki::device_span<const word> in, tasuki::device_span<word> out,
                        word salt, std::size_t words_per_cell);

/// What the threads of a scenario share.
struct handles {
  std::size_t words_per_cell = 0;
  std::array<tasuki::buffer<word>, max_buffers> buffers{};
  tasuki::batch_kind<batch_item> kind{};
  tasuki::batch_kind<paged_item> paged_kind{};
  tasuki::graph<graph_body> graph{};
  std::optional<tasuki::pool<member>> pool{};
  CUstream_st* foreign_stream = nullptr;
  std::stop_source stop{};
};

/// Only a kind that does not signal its end can fail a job that `throws`.
template <class Item>
tasuki::batch_kind<Item> make_kind(tasuki::runtime& rt, const tasuki::batch_options& settings,
                                   bool signals_its_end);
tasuki::graph<graph_body> make_graph(tasuki::runtime& rt);

/// Gives the job, for a verb that has one. Throws `tasuki::error`, also for a `try_` verb, or
/// `planned_failure`.
tasuki::job make_call(tasuki::runtime& rt, const handles& shared, call& made);

}  // namespace sim
