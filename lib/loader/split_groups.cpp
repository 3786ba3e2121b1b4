// A split that keeps groups whole. The groups are laid in a row, which is cut near the parts' ends.
// With a seed, each two parts then trade groups for as long as that brings them nearer their sizes.

#include <algorithm>
#include <bit>

#include "loader/split.hpp"

namespace spmap::detail {
namespace {

/// All subsets of this many groups are tried.
constexpr std::int64_t kMostTradedGroups = 16;
/// Two parts do not trade to get nearer than 2 % of the smaller one. Otherwise a few groups would
/// have one best split, whatever the seed.
constexpr std::int64_t kNearEnoughDivisor = 25;

struct SplitPart {
  std::int64_t number = 0;
  std::int64_t wanted = 0;
  /// Its samples, less those that it should have.
  std::int64_t excess = 0;
  std::vector<std::int64_t> groups{};
};

/// The parts that have a share. If there are fewer groups, the largest shares.
std::vector<SplitPart> parts_to_fill(const SplitGoal& goal, std::size_t groups) {
  std::vector<SplitPart> parts;
  for (std::int64_t i = 0; i < std::ssize(goal.shares); ++i) {
    if (goal.shares[i] > 0) parts.push_back({i, goal.sizes[i], -goal.sizes[i]});
  }
  std::ranges::stable_sort(parts, std::greater(),
                           [&](const SplitPart& part) { return goal.shares[part.number]; });
  parts.resize(std::min(parts.size(), groups));
  std::ranges::sort(parts, {}, &SplitPart::number);
  return parts;
}

/// A group goes to the part in which its middle lies, except that no part stays empty.
void cut_row(const std::vector<std::int64_t>& row, const std::vector<std::int64_t>& sizes,
             std::vector<SplitPart>& parts) {
  auto part = parts.begin();
  std::int64_t room = part->wanted;
  for (auto group = row.begin(); group != row.end(); ++group) {
    const std::int64_t later_parts = parts.end() - part - 1;
    const bool is_full = sizes[*group] > 2 * room || row.end() - group == later_parts;
    if (is_full && later_parts > 0 && !part->groups.empty()) room += (++part)->wanted;
    part->groups.push_back(*group);
    part->excess += sizes[*group];
    room -= sizes[*group];
  }
}

/// Moves each group of `from` that narrows the gap between the parts. Whether there was one.
bool move_groups(SplitPart& from, SplitPart& to, const std::vector<std::int64_t>& sizes) {
  if (from.excess - to.excess < 2) return false;
  const std::size_t before = from.groups.size();
  std::size_t kept = 0;
  for (std::size_t i = 0; i < before; ++i) {
    const std::int64_t group = from.groups[i];
    const bool is_only_one = kept == 0 && i + 1 == before;
    if (sizes[group] >= from.excess - to.excess || is_only_one) {
      from.groups[kept++] = group;
      continue;
    }
    to.groups.push_back(group);
    to.excess += sizes[group];
    from.excess -= sizes[group];
  }
  from.groups.resize(kept);
  return kept != before;
}

std::int64_t near_enough_gap(const SplitPart& a, const SplitPart& b) {
  return std::max<std::int64_t>(1, std::min(a.wanted, b.wanted) / kNearEnoughDivisor);
}

/// Lets the best subset of the parts' last groups change sides. Whether there was a better one.
bool trade_groups(SplitPart& a, SplitPart& b, const std::vector<std::int64_t>& sizes) {
  const std::int64_t near_enough = near_enough_gap(a, b);
  std::int64_t best_gap = std::abs(a.excess - b.excess);
  if (best_gap <= near_enough) return false;
  const std::int64_t of_a =
      std::min(std::ssize(a.groups),
               std::max(kMostTradedGroups / 2, kMostTradedGroups - std::ssize(b.groups)));
  const std::int64_t of_b = std::min(std::ssize(b.groups), kMostTradedGroups - of_a);
  std::vector traded(a.groups.end() - of_a, a.groups.end());
  traded.insert(traded.end(), b.groups.end() - of_b, b.groups.end());

  // Bit i of a subset stands for traded[i]. Two subsets may leave a part empty.
  const std::size_t subsets = std::size_t{1} << traded.size();
  const std::size_t all_of_a = (std::size_t{1} << of_a) - 1;
  const std::size_t empties_a = of_a == std::ssize(a.groups) ? all_of_a : 0;
  const std::size_t empties_b = of_b == std::ssize(b.groups) ? subsets - 1 - all_of_a : 0;
  std::vector<std::int64_t> gains_of_a(subsets);
  std::size_t best = 0;
  for (std::size_t subset = 1; subset < subsets && best_gap > near_enough; ++subset) {
    const int i = std::countr_zero(subset);
    gains_of_a[subset] =
        gains_of_a[subset & (subset - 1)] + (i < of_a ? -sizes[traded[i]] : sizes[traded[i]]);
    const std::int64_t gap = std::abs(a.excess - b.excess + 2 * gains_of_a[subset]);
    if (gap < best_gap && subset != empties_a && subset != empties_b) {
      best_gap = gap;
      best = subset;
    }
  }

  a.excess += gains_of_a[best];
  b.excess -= gains_of_a[best];
  a.groups.resize(a.groups.size() - of_a);
  b.groups.resize(b.groups.size() - of_b);
  for (std::int64_t i = 0; i < std::ssize(traded); ++i) {
    const bool changes_sides = (best >> i & 1U) != 0;
    ((i < of_a) == changes_sides ? b : a).groups.push_back(traded[i]);
  }
  return best != 0;
}

/// A lone group that is too large for its part may be worth more small ones than a trade can offer.
bool replace_lone_group(SplitPart& lone, SplitPart& other, const std::vector<std::int64_t>& sizes) {
  const std::int64_t gap = lone.excess - other.excess;
  if (lone.groups.size() != 1 || gap <= near_enough_gap(lone, other)) return false;
  SplitPart refilled{lone.number, lone.wanted, -lone.wanted};
  SplitPart enlarged = other;
  enlarged.groups.push_back(lone.groups[0]);
  enlarged.excess += sizes[lone.groups[0]];
  if (!move_groups(enlarged, refilled, sizes) || std::abs(refilled.excess - enlarged.excess) >= gap)
    return false;
  lone = std::move(refilled);
  other = std::move(enlarged);
  return true;
}

/// It ends, since each change lowers the sum of the squared excesses.
void even_out(std::vector<SplitPart>& parts, const std::vector<std::int64_t>& sizes) {
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (auto a = parts.begin(); a != parts.end(); ++a) {
      for (auto b = a + 1; b != parts.end(); ++b) {
        has_changed |= move_groups(*a, *b, sizes) || move_groups(*b, *a, sizes) ||
                       trade_groups(*a, *b, sizes) || replace_lone_group(*a, *b, sizes) ||
                       replace_lone_group(*b, *a, sizes);
      }
      report_splitting(0, 0);
    }
  }
}

}  // namespace

NumberTable parts_of_groups(const Groups& groups, const SplitGoal& goal) {
  std::vector<SplitPart> parts = parts_to_fill(goal, groups.sizes.size());
  if (parts.empty()) return {};
  cut_row(dealing_order(groups, goal), groups.sizes, parts);
  // Without a seed the caller wants the groups in order, such as earlier days before later ones.
  if (goal.seed) even_out(parts, groups.sizes);
  NumberTable part_of_group(std::ssize(groups.sizes), std::ssize(goal.sizes));
  for (const SplitPart& part : parts) {
    for (const std::int64_t group : part.groups) part_of_group.set(group, part.number);
  }
  return part_of_group;
}

}  // namespace spmap::detail
