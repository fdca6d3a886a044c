#include "arguments.hpp"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <string>

#include "command_line.hpp"
#include "page_size.hpp"

namespace paged_cache {
namespace {

constexpr const char* purpose =
    R"(A small language-model server. Conversations on several threads share one arena of attention pages and
a read-only prefix. Their steps are batched, and idle conversations move to the host when pages run
out. Every step is checked, bit for bit, against a sequential run.
)";

constexpr const char* footnotes =
    R"(TASUKI_BACKEND=cuda or cpu chooses the backend.

Exit status: 0 if every step matched, 1 on a mismatch or other failure, 2 for a wrong command line.)";

constexpr std::size_t max_turns = 64;
constexpr std::size_t max_reply_tokens = 256;
static_assert(prefix_tokens + (max_turns * max_reply_tokens) <= attention::max_entries);

void require_room(const arguments& parsed) {
  const std::size_t steps = parsed.load.steps_per_conversation();
  if (parsed.pages >= pages_for(steps)) return;
  throw CLI::ValidationError("--pages", "a conversation of " + std::to_string(steps) + " tokens needs " +
                                            std::to_string(pages_for(steps)) + " pages, but the arena has " +
                                            std::to_string(parsed.pages));
}

}  // namespace

arguments parse_arguments(int argc, char** argv) {
  arguments parsed;
  CLI::App app(purpose, "paged_cache");
  app.footer(footnotes);
  app.option_defaults()->always_capture_default()->take_last();
  const auto add_count = [&](const char* name, std::size_t& value, std::size_t most, const std::string& help) {
    app.add_option(name, value, help)->transform(command_line::whole_number(1, most));
  };
  add_count("--threads", parsed.threads, 1024, "Threads, each serving one conversation at a time");
  add_count("--conversations", parsed.load.conversations, 4096, "Conversations");
  add_count("--turns", parsed.load.turns, max_turns, "Replies in each conversation");
  add_count("--tokens", parsed.load.reply_tokens, max_reply_tokens, "Tokens in each reply");
  add_count("--pages", parsed.pages, 1'000'000,
            "Pages of " + std::to_string(page_entries) + " tokens that they share, besides the prefix");
  app.callback([&] { require_room(parsed); });
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& ended) {
    std::exit(app.exit(ended) == 0 ? 0 : 2);  // NOLINT(concurrency-mt-unsafe): no other thread runs yet
  }
  return parsed;
}

}  // namespace paged_cache
