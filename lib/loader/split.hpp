#pragma once

// The two ways in which Dataset::split() follows a field. format/ORDER.md freezes both.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "loader/groups.hpp"

namespace spmap::detail {

/// Keeps a split independent of a shuffle with the same seed: "split" in ASCII.
inline constexpr std::uint64_t kSplitStream = 0x73706c6974;

/// What a split aims at.
struct SplitGoal {
  std::span<const double> shares;
  /// The samples that each part has in a split without options.
  std::vector<std::int64_t> sizes;
  std::optional<std::uint64_t> seed;
};

/// Lets the caller see progress, and cancel. `total` is 0 if it is not known.
void report_splitting(std::int64_t done, std::int64_t total);
/// The order in which the groups are dealt.
std::vector<std::int64_t> dealing_order(const Groups& groups, const SplitGoal& goal);
/// The part of each sample. Each part has its size, and its share of each stratum, rounded.
NumberTable parts_of_strata(const Groups& strata, const SplitGoal& goal);
/// The part of each group. The parts come near their sizes.
NumberTable parts_of_groups(const Groups& groups, const SplitGoal& goal);

}  // namespace spmap::detail
