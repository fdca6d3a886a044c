#include "server.hpp"

#include <algorithm>
#include <future>
#include <span>
#include <stop_token>
#include <utility>

#include "decode.hpp"
#include "page_size.hpp"

namespace paged_cache {
namespace {

static_assert(prefix_tokens % page_entries == 0, "no conversation may append to a page of the prefix");

class server {
 public:
  server(tasuki::runtime& rt, const traffic& load, std::size_t threads, std::size_t pages)
      : rt_(rt),
        load_(load),
        threads_(std::min(threads, load.conversations)),
        arena_(rt.make_buffer<entry>(prefix_tokens + (pages * page_entries),
                                     {.name = "arena", .placement = tasuki::placement::device})),
        prefix_(arena_.slice(0, prefix_tokens)),
        cache_(rt, split_into_pages(arena_.slice(prefix_tokens, pages * page_entries)), load.conversations),
        decode_(make_decoder(rt, threads_)),
        transcripts_(load.conversations) {
    rt.with(overwrites(prefix_)).copy_from(make_prefix());
  }

  report run() && {
    std::vector<std::future<void>> running(threads_);
    for (std::size_t i = 0; i != threads_; ++i)
      running[i] = std::async(std::launch::async, &server::work, this, i);
    for (auto& each : running) each.get();
    return {std::move(transcripts_), cache_.swaps()};
  }

 private:
  /// A thread goes round its own conversations, so each is idle while the others have their turns.
  void work(std::size_t thread) try {
    const auto result = rt_.make_buffer<prediction>(1, {.placement = tasuki::placement::mapped});
    for (std::size_t turn = 0; turn != load_.turns; ++turn) {
      for (std::size_t conversation = thread; conversation < load_.conversations; conversation += threads_) {
        const auto pages =
            cache_.resume(conversation, pages_for((turn + 1) * load_.reply_tokens), stop_.get_token());
        if (!pages) return;
        reply(user_token(conversation, turn), *pages, result, transcripts_[conversation]);
        turn + 1 == load_.turns ? cache_.end(conversation) : cache_.suspend(conversation);
      }
    }
  } catch (...) {
    stop_.request_stop();  // the others might wait for this thread's pages
    throw;
  }

  void reply(token input, const std::vector<page>& own_pages, const tasuki::buffer<prediction>& result,
             transcript& said) const {
    std::vector<page> pages = split_into_pages(prefix_);
    pages.insert(pages.end(), own_pages.begin(), own_pages.end());

    for (std::size_t i = 0; i != load_.reply_tokens; ++i) {
      const std::size_t position = prefix_tokens + said.size();
      const std::size_t last = position / page_entries;
      // Steps of different conversations write different slices and only read the prefix, so they can share a
      // batch. A step whose pages are still being swapped stays queued, while the others go on.
      rt_.with(reads(std::span(pages).first(last)), writes(pages[last]), overwrites(result))
          .submit(decode_(input, position));
      input = said.emplace_back(result.host_read()[0]).next;
    }
  }

  tasuki::runtime& rt_;
  traffic load_;
  std::size_t threads_;
  tasuki::buffer<entry> arena_;
  tasuki::buffer<entry> prefix_;
  page_cache cache_;
  tasuki::batch_kind<decode_job> decode_;
  std::vector<transcript> transcripts_;  ///< Each is written only by its conversation's thread.
  std::stop_source stop_;
};

}  // namespace

report serve(tasuki::runtime& rt, const traffic& load, std::size_t threads, std::size_t pages) {
  return server(rt, load, threads, pages).run();
}

}  // namespace paged_cache
