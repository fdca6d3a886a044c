#include "wording.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace tasuki::race {
namespace {

using detail::concat;

std::string text(const json& object, const char* key) { return object.value(key, ""); }

std::string counted(std::uint64_t count, const char* one, const char* many) {
  return concat(count, ' ', count == 1 ? one : many);
}

std::string subject_of(const json& side) {
  const std::string kind = text(side, "kind");
  const std::string name = text(side, "name");
  if (kind == "kernel") return "the kernel " + name;
  if (kind == "host_access") return name.empty() ? "the host" : "the host, in " + name + ',';
  return concat("the ", kind.starts_with("value") ? "stream memory operation" : kind, " by ", name);
}

std::string role_of(const json& side) {
  const std::string kind = text(side, "kind");
  if (kind == "host_access") return "the access";
  return kind.starts_with("value") ? "the stream memory operation" : "the " + kind;
}

std::string missing_wait(const json& first, const json& second) {
  const std::string earlier = text(first, "stream");
  const std::string later = text(second, "stream");
  if (later.empty()) {
    return concat("Before ", role_of(second), ", the host must wait for ", role_of(first),
                  ": call cudaStreamSynchronize on ", earlier,
                  ", or cudaEventSynchronize on an event that is recorded there.");
  }
  if (earlier == later) return "The two are on branches of one graph, and need an edge between them.";
  return concat("Record an event on ", earlier, " after ", role_of(first),
                ", and call cudaStreamWaitEvent for it on ", later, " before ", role_of(second), '.');
}

struct explanation {
  std::string what;
  std::string missing;
  const char* example;
};

explanation explanation_of(const json& finding) {
  const std::string kind = text(finding, "kind");
  const json& first = finding["sides"].front();
  const json& second = finding["sides"].back();
  const std::string job = text(finding, "job");
  const std::string buffer = text(finding, "buffer");
  if (kind == "unnamed") {
    return {concat("the body of ", job, " touches bytes of ", buffer, " that its job does not name"),
            concat("Name them with ", first["writes"] ? "writes" : "reads",
                   ", so that the job waits for their other users."),
            "05_shared_workspace"};
  }
  if (kind == "read_only") {
    return {concat("the body of ", job, " writes ", buffer, ", which its job only reads"),
            "Name it with writes, so that the job waits for its readers and they for the job.",
            "05_shared_workspace"};
  }
  if (kind == "stray_work") {
    return {concat("the body of ", job, " leaves work on ", buffer, " that its job does not wait for"),
            concat("Put the work on the body's stream, not on ", text(first, "stream"),
                   "; for a library, call cublasSetStream or its like."),
            "12_forgotten_stream"};
  }
  if (kind == "lifetime") {
    if (first["kind"] == "free")
      return {"memory is used once its free is enqueued",
              "Enqueue the free after this use, and make it wait for the use.", "06_malloc_per_request"};
    return {first["kind"] == "allocation" ? "memory is used with nothing to order that after its allocation"
                                          : "memory is freed before its last use has ended",
            missing_wait(first, second), "06_malloc_per_request"};
  }
  if (kind == "host") {
    return {"the host touches memory that device work may still be using", missing_wait(first, second),
            finding["allocation"]["kind"] == "managed" ? "01_lost_updates" : "04_staging_refill"};
  }
  return {"two pieces of device work touch the same bytes, with nothing to order them",
          missing_wait(first, second),
          first["default_stream"] != second["default_stream"] ? "12_forgotten_stream" : "05_shared_workspace"};
}

/// In the order of `gap`.
constexpr std::array<std::pair<const char*, const char*>, gap_count> gaps{{
    {"no_footprint", "launches whose accesses could not be seen"},
    {"partial_footprint", "launches or copies that were seen only in part"},
    {"unfinished", "launches that had not ended when their process did"},
    {"undecided", "conflicts that unfinished work might yet have ordered when their process ended"},
    {"unwatched", "launches during which the host's accesses were not watched"},
    {"forgotten", "pieces of work that nobody had waited for when their record had to go"},
    {"flags", "pieces of work that may have been ordered by a flag, and were taken to be"},
    {"graph_order", "launches of graphs whose order is not known"},
    {"shared_page", "uses of pages that had to stay open for other data, an atomic or a system call"},
    {"busy_page", "pages whose other bytes the host used too often to follow"},
}};

std::string stack_text(const json& stack, std::size_t most) {
  std::string all;
  for (const json& frame : stack) {
    if (is_of_system(frame)) continue;
    if (most-- == 0) break;
    all += "      " + frame_text(frame) + '\n';
  }
  return all;
}

/// Paths and names are the user's, and may hold anything.
json escaped(json value) {
  if (value.is_string()) return detail::escape_message(value.get<std::string>());
  if (value.is_structured()) {
    for (json& each : value) each = escaped(std::move(each));
  }
  return value;
}

}  // namespace

void explain(json& finding) {
  const explanation made = explanation_of(finding);
  finding.update({{"what", made.what},
                  {"missing", made.missing},
                  {"example", concat("examples/migration/", made.example)}});
}

json not_checked(const channel::counters& counted) {
  json all = json::array();
  for (std::size_t i = 0; i != gap_count; ++i) {
    if (const std::uint64_t count = counted.gaps.at(i).load(); count != 0)
      all.push_back({{"reason", gaps.at(i).first}, {"what", gaps.at(i).second}, {"count", count}});
  }
  return all;
}

std::string finding_text(const json& finding, std::size_t number) {
  const json safe = escaped(finding);
  std::string all =
      concat("\ntasuki-race: finding ", number, " (", text(safe, "kind"), "): ", text(safe, "what"), '\n');
  for (const json& side : safe["sides"]) {
    const char* const verb = side["writes"] ? " writes" : " reads";
    const bool is_access = side["kind"] != "allocation" && side["kind"] != "free";
    all += concat("  ", subject_of(side), is_access ? verb : "",
                  text(side, "stream").empty() ? "" : " on " + text(side, "stream"), ", from thread ",
                  side["thread"].dump(), '\n', stack_text(side["stack"], 12));
  }
  const json& memory = safe["allocation"];
  const auto offset = safe["offset"].get<std::uint64_t>();
  all += concat(
      "  ", counted(safe["bytes"], "byte", "bytes"), " in [", offset, ", ",
      offset + safe["span"].get<std::uint64_t>(), ") of ",
      memory["kind"] == "variable" ? "the variable " + text(memory, "name") : text(memory, "kind") + " memory",
      " (", counted(memory["bytes"], "byte", "bytes"), " at 0x",
      concat(std::hex, memory["address"].get<std::uint64_t>()), ')',
      memory["stack"].empty() ? "" : ", allocated by", '\n', stack_text(memory["stack"], 4));
  return all + concat("  ", text(safe, "missing"), "\n  For the same with tasuki, see ", text(safe, "example"),
                      ".\n");
}

std::string summary_text(const json& summary) {
  const json safe = escaped(summary);
  std::string all = concat("\ntasuki-race: ", counted(safe["findings"], "finding", "findings"), " in ",
                           counted(safe["kernels"], "kernel", "kernels"), " and ",
                           counted(safe["copies"], "copy or fill", "copies or fills"), '\n');
  if (safe.contains("signal")) all += concat("  the program was ended by signal ", safe["signal"].dump(), '\n');
  if (safe.value("exit_status", 0) != 0)
    all += concat("  the program exited with ", safe["exit_status"].dump(), '\n');
  for (const json& each : safe["notes"]) all += concat("  ", each.get<std::string>(), '\n');
  for (const json& each : safe["suppressions"])
    all += concat("  ", counted(each["findings"], "finding", "findings"), " suppressed by ", text(each, "rule"),
                  '\n');
  for (const json& each : safe["not_checked"])
    all += concat("  not checked: ", text(each, "what"), ": ", each["count"].dump(), '\n');
  all += "  never checked: races within one kernel, between the host's threads, or between processes\n";
  return safe.contains("error") ? all + "tasuki-race: " + text(safe, "error") + '\n' : all;
}

}  // namespace tasuki::race
