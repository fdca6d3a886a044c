#include "programs/call.hpp"

#include <array>
#include <utility>

#include "base/text.hpp"

namespace sim {

std::string describe(const call& made) {
  using tasuki::detail::concat;
  constexpr std::array verbs{
      "launch",         "launch_on",   "launch of a graph", "batched launch", "submit", "submit of a graph",
      "batched submit", "prefetch",    "on_host",           "lease_then",     "lease",  "copy_from",
      "copy_to",        "clear_error", "lease_on"};
  constexpr std::array modes{"reads", "writes", "overwrites"};
  constexpr std::array sequels{
      "", ", forgotten", ", awaited", ", awaited briefly", ", with a callback", ", then cancel"};

  std::string text = concat("call ", made.number, " by thread ", made.caller, ": ", made.tries ? "try_" : "",
                            verbs.at(static_cast<std::size_t>(made.what)));
  for (const access& each : made.accesses) {
    text += concat(", ", modes.at(static_cast<std::size_t>(each.how)), " buffer ", each.buffer);
    text += concat(" cells [", each.first_cell, ", ", each.first_cell + each.cells, ")");
  }
  if (made.after != nullptr) text += concat(", after call ", made.after->number);
  if (made.member_of != nullptr) text += concat(", in group ", made.group);
  if (made.limit) text += ", limit " + tasuki::detail::to_text(*made.limit);
  for (const auto& [is_set, name] : {std::pair(made.throws, ", throws"),
                                     {made.throws_late, " late"},
                                     {made.paged, ", paged"},
                                     {made.pooled, ", pooled"},
                                     {made.stoppable, ", stoppable"},
                                     {made.droppable, ", droppable"},
                                     {made.urgent, ", urgent"},
                                     {made.when_ready, ", when_ready"}}) {
    if (is_set) text += name;
  }
  if (made.got_job) text += sequels.at(static_cast<std::size_t>(made.next));

  if (made.calls_by_return == SIZE_MAX) return text + "; has not returned";
  text += concat("; returned before call ", made.calls_by_return);
  if (made.digest) text += "; its work ended";
  if (!made.outcome) return text;
  return text + "; " + (made.outcome == tasuki::errc{} ? "success" : make_error_code(*made.outcome).message());
}

}  // namespace sim
