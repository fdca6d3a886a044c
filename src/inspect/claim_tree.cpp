#include "inspect/claim_tree.hpp"

#include <algorithm>
#include <utility>

namespace tasuki::detail {

claim_tree::claim_tree(std::vector<resource::entry> claims)
    : claims_(std::move(claims)), borders_{all_bytes.begin, all_bytes.end} {
  for (const resource::entry& each : claims_) {
    if (each.held->whole) continue;
    for (const buffer_access& used : each.held->accesses)
      borders_.insert(borders_.end(), {used.range.begin, used.range.end});
  }
  std::ranges::sort(borders_);
  borders_.erase(std::ranges::unique(borders_).begin(), borders_.end());
  nodes_.resize(2 * borders_.size());

  for (const resource::entry& each : claims_) {
    for_each_use(*each.held, [&](byte_range range, bool writes) {
      descend(range, [&](std::size_t index, bool covered) {
        nodes_[index].inside.push_back({&each, writes});
        if (covered) nodes_[index].covering.push_back({&each, writes});
      });
    });
  }
}

std::vector<const claim_tree::use_list*> claim_tree::lists_on(byte_range range) const {
  std::vector<const use_list*> found;
  descend(range, [&](std::size_t index, bool covered) {
    found.push_back(covered ? &nodes_[index].inside : &nodes_[index].covering);
  });
  return found;
}

void claim_tree::descend(byte_range range, const std::function<void(std::size_t, bool)>& visit) const {
  // A node lies between two borders, and is followed by those of its left half and then of its right.
  const auto from = [&](const auto& self, std::size_t index, std::size_t first, std::size_t last) -> void {
    const byte_range own{borders_[first], borders_[last]};
    if (!range.overlaps(own)) return;
    const bool covered = last == first + 1 || range.contains(own);
    visit(index, covered);
    if (covered) return;
    const std::size_t middle = (first + last) / 2;
    self(self, index + 1, first, middle);
    self(self, index + (2 * (middle - first)), middle, last);
  };
  from(from, 0, 0, borders_.size() - 1);
}

}  // namespace tasuki::detail
