// Copies that are large enough to be paced, beside small requests.

#include <algorithm>
#include <cstring>
#include <deque>
#include <mutex>

#include "scenarios.hpp"
#include "work.hpp"

namespace stress {
namespace {

constexpr std::size_t mib_words = (std::size_t{1} << 20) / sizeof(word);
/// The smallest copy that is paced. The seams between pieces lie at multiples of it.
constexpr std::size_t least_paced_words = 4 * mib_words;

/// What a large range holds: one byte throughout, but for a stripe at each end and across each seam between
/// pieces. So every word is checked, and a sanitizer still has few to follow one by one.
class pattern {
 public:
  pattern(worker& me, std::size_t count) : background_(static_cast<octet>(1 + me.below(255))) {
    add_stripe(me, 0);
    for (std::size_t seam = least_paced_words; seam + (2 * width) <= count; seam += least_paced_words)
      add_stripe(me, seam - (width / 2));
    add_stripe(me, count - width);
  }

  void write(std::span<word> to) const {
    std::memset(to.data(), background_, to.size_bytes());
    for (const stripe& each : stripes_) std::ranges::copy(each.model, to.subspan(each.first).begin());
  }

  /// The job writes the whole range, so all of it has to go to the device and back.
  tasuki::job change_stripes(rig& rt, worker& me, const words& range) {
    const update change = me.sometimes_late(update::mix(me.any()));
    std::vector<std::size_t> firsts;
    for (stripe& each : stripes_) {
      predict(change, each.model);
      firsts.push_back(each.first);
    }
    const auto body = [change, firsts](tasuki::stream on, tasuki::device_span<word> all) {
      for (const std::size_t first : firsts) apply(on, change, all.subspan(first, width));
    };
    const auto request = rt.with(writes(range));
    return me.one_in(2) ? request.launch(body) : request.submit(body);
  }

  void verify(trial& t, std::span<const word> found) const {
    std::size_t checked = 0;
    for (const stripe& each : stripes_) {
      t.expect(is_background(std::as_bytes(found.subspan(checked, each.first - checked))),
               "a large copy has left wrong data between its stripes");
      t.expect_equal(found.subspan(each.first, width), each.model, "a stripe of a large copy");
      checked = each.first + width;
    }
  }

 private:
  struct stripe {
    std::size_t first;
    std::vector<word> model = std::vector<word>(width);
  };

  void add_stripe(worker& me, std::size_t first) {
    stripes_.push_back({first});
    predict(update::fill(me.any()), stripes_.back().model);
  }

  /// Bytes that equal their neighbours are all the same.
  [[nodiscard]] bool is_background(std::span<const std::byte> bytes) const {
    return bytes.empty() || (bytes.front() == std::byte{background_} &&
                             std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
  }

  octet background_;
  std::vector<stripe> stripes_;
};

/// The memory for one large transfer at a time. Threads share a few, so that their number costs no memory.
struct lane {
  lane(rig& rt, std::size_t count)
      : mirrored(make_words(rt, "large mirrored", tasuki::placement::mirrored, count)),
        on_device(make_words(rt, "large device", tasuki::placement::device, count)),
        pageable(count) {}

  std::mutex in_use;
  words mirrored;
  words on_device;
  std::vector<word> pageable;
};

/// Takes new data to the device, changes it there, and brings it back, each by a random way.
void round_trip(trial& t, rig& rt, worker& me, lane& through) {
  const std::size_t spare = through.pageable.size() - least_paced_words;
  const std::size_t count = least_paced_words + (me.one_in(2) ? spare : me.below(spare + 1));
  const std::span pageable = std::span(through.pageable).first(count);
  const words mirrored = through.mirrored.slice(0, count);
  const words on_device = through.on_device.slice(0, count);
  pattern data(me, count);

  // A lease on the device buffer would need as much pinned memory again.
  bool is_mirrored = !me.one_in(3);
  const auto current = [&]() -> const words& { return is_mirrored ? mirrored : on_device; };
  const auto perhaps_move = [&] {
    if (!me.one_in(4)) return;
    const words& from = current();
    is_mirrored = !is_mirrored;
    me.track(rt.with(overwrites(current())).submit_copy_from(from));
  };

  if (is_mirrored && !me.one_in(3)) {
    const auto lease = rt.with(overwrites(mirrored)).lease();
    data.write(lease.span());
  } else {
    data.write(pageable);
    rt.with(overwrites(current())).copy_from(pageable);
  }
  if (me.one_in(3)) me.track(rt.with(reads(current())).prefetch_to_device());
  perhaps_move();
  me.track(data.change_stripes(rt, me, current()));
  perhaps_move();
  if (me.one_in(3)) me.track(rt.with(reads(current())).prefetch_to_host());

  if (is_mirrored && !me.one_in(3)) {
    const auto lease = mirrored.host_read();
    data.verify(t, lease.span());
  } else {
    std::memset(pageable.data(), 0, pageable.size_bytes());
    rt.with(reads(current())).copy_to(pageable);
    data.verify(t, pageable);
  }
}

}  // namespace

void copies(trial& t) {
  t.on_runtime({}, [&](rig& rt) {
    // An upload has a second piece above 16 MiB. Checking mode is too slow for much more.
    std::deque<lane> lanes;
    for (const std::size_t mib : {5U, 6U, 9U, t.checking() ? 17U : 48U})
      lanes.emplace_back(rt, mib * mib_words);

    t.on_threads([&](worker& me) {
      modelled small(make_words(rt, "small", nth_placement(me.index())));
      for (std::size_t turn = me.index(); me.going(); ++turn) {
        lane& next = lanes[turn % lanes.size()];
        if (const std::unique_lock lock(next.in_use, std::try_to_lock); lock) round_trip(t, rt, me, next);
        me.track(perform(rt, verb::lease, update::mix(me.any()), small.all()));
        me.track(perform(rt, device_verb(me), update::mix(me.any()), small.all()));
        small.verify(t);
      }
    });
  });
}

}  // namespace stress
