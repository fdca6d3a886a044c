#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "support/support.hpp"

namespace tasuki::testing {

using salt_lists = std::vector<std::vector<word>>;

/// A kind whose jobs `mix`. It notes the salts of each batch.
class mixer {
 public:
  /// `first` runs at the start of each batch.
  explicit mixer(runtime& rt, const batch_options& settings = {},
                 std::function<void(stream, batch<mix_job>)> first = nothing)
      : rt_(rt),
        none_(rt.make_buffer<word>(0)),
        kind(
            rt,
            [seen = seen_, first = std::move(first)](stream s, batch<mix_job> jobs) {
              std::vector<word> salts;
              for (const mix_job& each : jobs) salts.push_back(each.salt);
              std::ranges::sort(salts);
              {
                const std::lock_guard lock(seen->guard);
                seen->all.push_back(std::move(salts));
              }
              first(s, jobs);
              mix_all(s, jobs);
            },
            settings) {}

  [[nodiscard]] auto on(const buffer<word>& to) const { return rt_.with(writes(to), reads(none_)); }
  job submit(const buffer<word>& to, word salt) const { return on(to).submit(kind(salt)); }

  /// Each batch's salts, sorted.
  [[nodiscard]] salt_lists batches() const {
    const std::lock_guard lock(seen_->guard);
    return seen_->all;
  }

 private:
  struct notes {
    std::mutex guard;
    salt_lists all;
  };

  runtime& rt_;
  buffer<word> none_;
  std::shared_ptr<notes> seen_ = std::make_shared<notes>();

 public:
  const batch_kind<mix_job> kind;
};

/// Jobs stay until there are this many, which makes a test's batches certain.
inline batch_options exactly(std::size_t size) { return {.name = "mixer", .max_size = size, .max_delay = 1h}; }

inline std::vector<buffer<word>> make_buffers(runtime& rt, std::size_t count, std::size_t length = 8,
                                              placement where = placement::mirrored) {
  std::vector<buffer<word>> made(count);
  for (auto& each : made) each = rt.make_buffer<word>(length, {.placement = where});
  return made;
}

}  // namespace tasuki::testing
