// Dealing the samples of a dataset to disjoint parts. format/ORDER.md freezes the result.

#include "loader/split.hpp"

#include <algorithm>
#include <boost/multiprecision/cpp_bin_float.hpp>
#include <cmath>
#include <numeric>

#include "core/fail.hpp"
#include "core/permutation.hpp"
#include "dataset/view.hpp"
#include "spmap/progress.hpp"

namespace spmap {
namespace detail {
namespace {

/// Where each part ends.
std::vector<std::int64_t> split_ends(std::span<const double> shares, std::int64_t samples) {
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (const double share : shares) {
    if (share < 0)
      fail(ErrorCode::invalid_argument, "the shares of a split must not be negative, as {} is",
           share);
  }
  if (!(std::abs(total - 1) <= 1e-6)) {
    fail(ErrorCode::invalid_argument, "the shares of a split must sum to 1, not {}", total);
  }
  // The rounding is frozen as that of x86's long double, which other processors lack.
  using Extended = boost::multiprecision::cpp_bin_float_double_extended;
  std::vector<std::int64_t> ends;
  Extended sum = 0;
  for (const double share : shares) {
    sum += share;
    const Extended end = round(sum / total * Extended(samples));
    ends.push_back(end < samples ? static_cast<std::int64_t>(end) : samples);
  }
  ends.back() = samples;
  return ends;
}

/// Sample i goes to the part in which the permutation's i-th number falls.
std::vector<std::vector<std::int64_t>> deal_rows(const std::vector<std::int64_t>& ends,
                                                 std::uint64_t seed) {
  constexpr std::int64_t kStep = 1 << 14;
  const std::int64_t samples = ends.back();
  std::vector<std::vector<std::int64_t>> parts(ends.size());
  for (std::size_t i = 0; i < ends.size(); ++i) {
    parts[i].reserve(static_cast<std::size_t>(ends[i] - (i == 0 ? 0 : ends[i - 1])));
  }
  if (samples == 0) return parts;
  const Permutation permutation(static_cast<std::uint64_t>(samples), seed, 0, kSplitStream);
  std::vector<std::int64_t> places;
  for (std::int64_t row = 0; row < samples;) {
    places.resize(static_cast<std::size_t>(std::min(kStep, samples - row)));
    permutation.fill(static_cast<std::uint64_t>(row), places);
    for (const std::int64_t place : places) {
      parts[static_cast<std::size_t>(std::ranges::upper_bound(ends, place) - ends.begin())]
          .push_back(row++);
    }
    report_splitting(row, samples);
  }
  return parts;
}

std::vector<std::vector<std::int64_t>> deal_rows_by_field(const Dataset& data,
                                                          const SplitGoal& goal,
                                                          const SplitOptions& options) {
  const bool stratifies = !options.stratify.empty();
  if (stratifies && !options.groups.empty()) {
    fail(ErrorCode::invalid_argument, "stratify and groups exclude each other; give one of them");
  }
  const Groups groups = stratifies ? read_groups(data, options.stratify, "stratify")
                                   : read_groups(data, options.groups, "groups");
  const NumberTable part_of =
      stratifies ? parts_of_strata(groups, goal) : parts_of_groups(groups, goal);
  std::vector<std::vector<std::int64_t>> parts(goal.sizes.size());
  for (std::size_t i = 0; i < parts.size(); ++i) parts[i].reserve(goal.sizes[i]);
  for (std::int64_t row = 0; row < groups.of_sample.size(); ++row) {
    parts[part_of[stratifies ? row : groups.of_sample[row]]].push_back(row);
  }
  return parts;
}

}  // namespace

void report_splitting(std::int64_t done, std::int64_t total) {
  ProgressScope::report(
      {"splitting", static_cast<std::uint64_t>(done), static_cast<std::uint64_t>(total)});
}

std::vector<std::int64_t> dealing_order(const Groups& groups, const SplitGoal& goal) {
  std::vector<std::int64_t> order = row_range(0, std::ssize(groups.sizes));
  if (goal.seed) fill_group_shuffle(std::ssize(order), *goal.seed, 1, kSplitStream, 0, order);
  return order;
}

}  // namespace detail

std::vector<Dataset> Dataset::split(std::span<const double> shares,
                                    std::optional<std::uint64_t> seed,
                                    const SplitOptions& options) const {
  view_->check_has_samples();
  const std::vector<std::int64_t> ends = detail::split_ends(shares, size());
  std::vector<Dataset> parts;
  const bool follows_field = !options.stratify.empty() || !options.groups.empty();
  if (!seed && !follows_field) {
    for (std::size_t i = 0; i < ends.size(); ++i)
      parts.push_back(slice(i == 0 ? 0 : ends[i - 1], ends[i]));
    return parts;
  }
  detail::SplitGoal goal{shares, ends, seed};
  std::adjacent_difference(ends.begin(), ends.end(), goal.sizes.begin());
  const auto dealt = follows_field ? detail::deal_rows_by_field(*this, goal, options)
                                   : detail::deal_rows(ends, *seed);
  for (const std::vector<std::int64_t>& rows : dealt) parts.push_back(subset(rows));
  return parts;
}

}  // namespace spmap
