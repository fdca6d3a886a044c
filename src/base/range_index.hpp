#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "base/byte_range.hpp"

namespace tasuki::detail {

/// Items on ranges that may overlap, each with a number of its own that says how old it is. A search costs
/// about the logarithm of their count, and what it finds. Not thread-safe.
///
/// It is a treap in the order of the ranges' beginnings. Each node knows the furthest end and the lowest and
/// highest number below it, so that a search passes over whatever is elsewhere, too new or too old.
///
/// A few of the newest wait in an array instead. Most items leave soon, and a change to the tree writes a whole
/// path of cache lines, which threads on one buffer would take from each other one by one.
template <class Item>
class range_index {
 public:
  [[nodiscard]] bool empty() const noexcept { return root_ == nullptr && recent_.empty(); }

  /// Numbers count from 1.
  void add(Item& item, byte_range range, std::uint64_t number) {
    if (recent_.size() == max_recent) {
      for (const entry& each : recent_)
        insert(root_, std::make_unique<node>(
                          node{each.item, each.range, each.number, each.range.end, each.number, each.number}));
      recent_.clear();
    }
    recent_.push_back({&item, range, number});
  }

  void remove(byte_range range, std::uint64_t number) noexcept {
    const auto found = std::ranges::find(recent_, number, &entry::number);
    if (found == recent_.end()) return erase(root_, {range.begin, number});
    *found = recent_.back();
    recent_.pop_back();
  }

  /// The newest item that overlaps the range, has a number below `before` and is accepted, or null.
  template <class Accept>
  [[nodiscard]] Item* newest(byte_range range, std::uint64_t before, Accept accept) const {
    entry best{};
    for (const entry& each : recent_) {
      if (each.number > best.number && each.is_among(range, before) && accept(*each.item)) best = each;
    }
    find_newest(root_.get(), range, before, accept, best);
    return best.item;
  }

  /// Visits those that overlap the range and have a number below `before`, until `visit` gives false.
  template <class Visit>
  void for_each(byte_range range, std::uint64_t before, Visit visit) const {
    if (!walk(root_.get(), range, before, visit)) return;
    for (const entry& each : recent_) {
      if (each.is_among(range, before) && !visit(*each.item)) return;
    }
  }

 private:
  static constexpr std::size_t max_recent = 128;

  struct entry {
    Item* item;
    byte_range range;
    std::uint64_t number;

    [[nodiscard]] bool is_among(byte_range asked, std::uint64_t before) const noexcept {
      return number < before && range.overlaps(asked);
    }
  };

  struct node;
  using link = std::unique_ptr<node>;
  using key = std::pair<std::size_t, std::uint64_t>;

  struct node {
    Item* item;
    byte_range range;
    std::uint64_t number;
    std::size_t furthest;
    std::uint64_t lowest;
    std::uint64_t highest;
    link left{};
    link right{};

    [[nodiscard]] key place() const noexcept { return {range.begin, number}; }

    /// A hash, so that a seed of the simulator always builds the same tree.
    [[nodiscard]] std::uint64_t rank() const noexcept {
      const std::uint64_t mixed = number * 0x9e3779b97f4a7c15U;
      return (mixed ^ (mixed >> 32U)) * 0xd6e8feb86659fd93U;
    }

    void summarise() noexcept {
      furthest = range.end;
      lowest = highest = number;
      for (const node* below : {left.get(), right.get()}) {
        if (below == nullptr) continue;
        furthest = std::max(furthest, below->furthest);
        lowest = std::min(lowest, below->lowest);
        highest = std::max(highest, below->highest);
      }
    }
  };

  static std::pair<link, link> split(link tree, key at) noexcept {
    if (!tree) return {};
    const bool goes_left = tree->place() < at;
    link& inner = goes_left ? tree->right : tree->left;
    auto [left, right] = split(std::move(inner), at);
    link& outer = goes_left ? left : right;
    inner = std::move(outer);
    tree->summarise();
    outer = std::move(tree);
    return {std::move(left), std::move(right)};
  }

  static link join(link left, link right) noexcept {
    if (!left || !right) return left ? std::move(left) : std::move(right);
    if (left->rank() > right->rank()) {
      left->right = join(std::move(left->right), std::move(right));
      left->summarise();
      return left;
    }
    right->left = join(std::move(left), std::move(right->left));
    right->summarise();
    return right;
  }

  static void insert(link& tree, link added) noexcept {
    if (tree && tree->rank() > added->rank()) {
      link& below = added->place() < tree->place() ? tree->left : tree->right;
      insert(below, std::move(added));
    } else {
      std::tie(added->left, added->right) = split(std::move(tree), added->place());
      tree = std::move(added);
    }
    tree->summarise();
  }

  static void erase(link& tree, key unwanted) noexcept {
    if (tree->place() == unwanted) {
      tree = join(std::move(tree->left), std::move(tree->right));
    } else {
      erase(unwanted < tree->place() ? tree->left : tree->right, unwanted);
      tree->summarise();
    }
  }

  static bool may_hold(const node* tree, byte_range range, std::uint64_t before) noexcept {
    return tree != nullptr && tree->furthest > range.begin && tree->lowest < before;
  }

  template <class Accept>
  static void find_newest(const node* tree, byte_range range, std::uint64_t before, Accept& accept,
                          entry& best) {
    const std::uint64_t to_beat = best.number;
    if (!may_hold(tree, range, before) || tree->highest <= to_beat) return;
    if (tree->number > to_beat && tree->number < before && tree->range.overlaps(range) && accept(*tree->item))
      best = {tree->item, tree->range, tree->number};
    const node* first = tree->range.begin < range.end ? tree->right.get() : nullptr;
    const node* second = tree->left.get();
    if (first != nullptr && second != nullptr && second->highest > first->highest) std::swap(first, second);
    find_newest(first, range, before, accept, best);
    find_newest(second, range, before, accept, best);
  }

  template <class Visit>
  static bool walk(const node* tree, byte_range range, std::uint64_t before, Visit& visit) {
    if (!may_hold(tree, range, before)) return true;
    if (!walk(tree->left.get(), range, before, visit)) return false;
    if (tree->range.begin >= range.end) return true;
    if (tree->number < before && tree->range.overlaps(range) && !visit(*tree->item)) return false;
    return walk(tree->right.get(), range, before, visit);
  }

  link root_;
  std::vector<entry> recent_;
};

}  // namespace tasuki::detail
