#pragma once

#include <array>
#include <string_view>

#include "trial.hpp"

namespace stress {

// ownership.cpp
void staging(trial& t);
void readers(trial& t);
void cycles(trial& t);

// ordering.cpp
void pipeline(trial& t);
void transfers(trial& t);
void graphs(trial& t);

// pressure.cpp
void flood(trial& t);
void cancellation(trial& t);
void overload(trial& t);

// combined.cpp
void batches(trial& t);
void replays(trial& t);

// ranges.cpp
void arena(trial& t);
void neighbours(trial& t);
void pages(trial& t);

// pools.cpp
void contexts(trial& t);

// groups.cpp
void groups(trial& t);

// copies.cpp
void copies(trial& t);

// eviction.cpp
void eviction(trial& t);
void failing_calls(trial& t);

// lifetimes.cpp
void allocation(trial& t);
void thread_churn(trial& t);
void shutdown(trial& t);

struct scenario {
  std::string_view name;
  std::string_view summary;
  void (*run)(trial&);
  bool has_racy_form = false;
  int shares = 1;  ///< Of the whole run's time.
};

inline constexpr std::array scenarios{
    scenario{"staging", "refill a buffer that earlier jobs may still be reading", staging, true},
    scenario{"readers", "one writer among many readers, who must see whole and recent versions", readers, true},
    scenario{"pipeline", "producers and consumers pass on slots whose jobs have not ended", pipeline, true},
    scenario{"transfers", "transfers between accounts, with audits of the conserved sum", transfers, true},
    scenario{"graphs", "random job graphs over shared slices, against a model", graphs},
    scenario{"batches", "many threads' jobs in one launch, of which some are cancelled or expire", batches},
    scenario{"replays", "one graph on recurring buffers, shapes and values, in a small cache", replays, true},
    scenario{"arena", "overlapping slices of one buffer, among calls on the whole of it", arena},
    scenario{"neighbours", "the host and kernels write adjacent bytes, some under a lease", neighbours, true},
    scenario{"pages", "batched jobs on scattered pages, whose failures must mark only those", pages},
    scenario{"contexts", "jobs share a pool's few members, and some throw, expire or are cancelled", contexts},
    scenario{"groups", "groups at their limits beside an urgent flood, and none may starve", groups},
    scenario{"copies", "paced copies of 4 to 48 MiB both ways, beside small requests", copies},
    scenario{"allocation", "buffers made and dropped in mid-use, under a memory limit", allocation},
    scenario{"eviction", "evictable data of four times the limit, beside buffers that come and go", eviction},
    scenario{"failures", "eviction with failing driver calls, which must lose no other job's data",
             failing_calls},
    scenario{"threads", "short-lived threads that leave their jobs behind", thread_churn},
    scenario{"cancellation", "storms of cancellation, stop requests and timeouts", cancellation},
    scenario{"cycles", "lease cycles, which must be refused, beside waits that must not be", cycles},
    scenario{"overload", "more work than a short queue and a few streams can take", overload},
    scenario{"shutdown", "runtimes shut down while every thread is calling them", shutdown},
    // Faults that need a counter to wrap or a rare interleaving show only after very many jobs.
    scenario{"flood", "long chains of tiny jobs at full speed, some reading one shared buffer", flood, false,
             8},
};

}  // namespace stress
