#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <unordered_map>

namespace tasuki::detail {

/// No two groups of a process have the same.
using group_id = std::uint64_t;
inline constexpr group_id no_group = 0;

/// While urgent work keeps coming, normal work gets one in this many.
inline constexpr unsigned turns_per_normal_one = 9;

/// A line in which groups take turns, and each group's items are in order. `List` is an intrusive list of
/// items that have a `group()`. Not thread-safe.
///
/// While no item has a group it is one plain list, and allocates nothing.
template <class List>
class turns {
 public:
  using item = typename List::value_type;

  [[nodiscard]] bool empty() const noexcept { return plain_.empty() && !groups_; }
  [[nodiscard]] bool has_groups() const noexcept { return groups_ != nullptr; }

  /// `at_front` is for one whose turn came to nothing. Its group goes behind only those that have come back
  /// before it.
  void push(item& added, bool at_front = false) {
    List& own = !groups_ && added.group() == no_group ? plain_ : lane_for(added.group(), at_front);
    if (at_front && !groups_) came_back_ = 1;
    own.insert(at_front ? own.begin() : own.end(), added);
  }

  /// For a line that is not empty.
  [[nodiscard]] item& front() noexcept { return (groups_ ? groups_->order.front() : plain_).front(); }

  /// Null if that group has none.
  [[nodiscard]] item* front_of(group_id group) noexcept {
    if (!groups_) return group == no_group && !plain_.empty() ? &plain_.front() : nullptr;
    const auto found = groups_->lanes.find(group);
    return found != groups_->lanes.end() ? &found->second->front() : nullptr;
  }

  /// That ends its group's turn.
  item& pop_front() noexcept {
    item& first = front();
    came_back_ = 0;
    if (groups_) groups_->order.splice(groups_->order.end(), groups_->order, groups_->order.begin());
    erase(first);
    return first;
  }

  void erase(item& listed) noexcept {
    if (!groups_) return static_cast<void>(plain_.erase(plain_.iterator_to(listed)));
    auto& [order, lanes] = *groups_;
    const auto own = lanes.find(listed.group());
    own->second->erase(own->second->iterator_to(listed));
    if (!own->second->empty()) return;
    order.erase(own->second);
    lanes.erase(own);
    if (lanes.size() != lanes.count(no_group)) return;
    if (!order.empty()) plain_.swap(order.front());
    groups_.reset();
  }

 private:
  /// No lane is empty.
  struct rotation {
    std::list<List> order;
    std::unordered_map<group_id, typename std::list<List>::iterator> lanes;
  };

  [[gnu::noinline]] List& lane_for(group_id group, bool at_front) {
    if (!groups_) groups_ = std::make_unique<rotation>();
    auto& [order, lanes] = *groups_;
    if (!plain_.empty()) lanes.emplace(no_group, order.emplace(order.end())).first->second->swap(plain_);
    const auto [own, is_new] = lanes.try_emplace(group);
    if (is_new) own->second = order.emplace(order.end());
    if (!at_front) return *own->second;
    auto place = order.begin();
    for (std::uint32_t passed = 0; passed != came_back_; ++passed) {
      if (place++ == own->second) return *own->second;
    }
    order.splice(place, order, own->second);
    ++came_back_;
    return *own->second;
  }

  List plain_;  // empty while there is a rotation
  std::unique_ptr<rotation> groups_;
  std::uint32_t came_back_ = 0;  // lanes at the front, since the last pop
};

}  // namespace tasuki::detail
