// A stratified split. A part's exact share of a stratum is rarely a whole number. Each is rounded
// up or down, so that both the strata and the parts still have their sizes.

#include <algorithm>

#include "loader/split.hpp"

namespace spmap::detail {
namespace {

class StrataCounts {
 public:
  StrataCounts(const Groups& strata, const SplitGoal& goal)
      : stratum_sizes_(strata.sizes),
        part_sizes_(goal.sizes),
        samples_(strata.of_sample.size()),
        parts_(std::ssize(part_sizes_)),
        order_(dealing_order(strata, goal)),
        is_rounded_up_(order_.size() * part_sizes_.size()),
        owed_(part_sizes_.size()) {
    for (const std::int64_t stratum : order_) round(stratum);
    for (std::int64_t part = 0; part < parts_; ++part) {
      // There is always a way, since the exact shares have these sums too.
      for (bool found = true; owed_[part] < 0 && found;) {
        std::vector<bool> seen(part_sizes_.size());
        found = pass_on(part, seen);
        owed_[part] += samples_;
      }
    }
  }

  std::int64_t count(std::int64_t stratum, std::int64_t part) const {
    return exact(stratum, part).whole + (is_rounded_up_[stratum * parts_ + part] ? 1 : 0);
  }

 private:
  struct Share {
    std::int64_t whole;
    std::int64_t rest;  ///< Over the number of all samples.
  };

  Share exact(std::int64_t stratum, std::int64_t part) const {
    const __uint128_t product = __uint128_t(stratum_sizes_[stratum]) * part_sizes_[part];
    const auto whole = static_cast<std::int64_t>(product / samples_);
    return {whole, static_cast<std::int64_t>(product - __uint128_t(whole) * samples_)};
  }

  /// Rounds up for the parts that are owed most. So small strata do not all favour the same part.
  void round(std::int64_t stratum) {
    std::int64_t left = stratum_sizes_[stratum];
    candidates_.clear();
    for (std::int64_t part = 0; part < parts_; ++part) {
      const Share share = exact(stratum, part);
      left -= share.whole;
      owed_[part] += share.rest;
      if (share.rest > 0) candidates_.emplace_back(-owed_[part], part);
    }
    std::ranges::nth_element(candidates_, candidates_.begin() + left);
    for (std::int64_t i = 0; i < left; ++i) {
      is_rounded_up_[stratum * parts_ + candidates_[i].second] = true;
      owed_[candidates_[i].second] -= samples_;
    }
  }

  /// Moves a sample of `from` to a part that is owed one, if need be by way of other parts.
  bool pass_on(std::int64_t from, std::vector<bool>& seen) {  // NOLINT(misc-no-recursion)
    seen[from] = true;
    for (const std::int64_t stratum : order_) {
      const auto is_up = is_rounded_up_.begin() + stratum * parts_;
      for (std::int64_t to = 0; to < parts_ && is_up[from]; ++to) {
        if (seen[to] || is_up[to] || exact(stratum, to).rest == 0) continue;
        if (owed_[to] > 0) {
          owed_[to] -= samples_;
        } else if (!pass_on(to, seen)) {
          continue;
        }
        is_up[from] = false;
        is_up[to] = true;
        return true;
      }
    }
    return false;
  }

  const std::vector<std::int64_t>& stratum_sizes_;
  const std::vector<std::int64_t>& part_sizes_;
  std::int64_t samples_;
  std::int64_t parts_;
  std::vector<std::int64_t> order_;
  std::vector<bool> is_rounded_up_;  // By stratum and part.
  /// What each part has lost by rounding, over the number of all samples.
  std::vector<std::int64_t> owed_;
  std::vector<std::pair<std::int64_t, std::int64_t>> candidates_;
};

}  // namespace

NumberTable parts_of_strata(const Groups& strata, const SplitGoal& goal) {
  const StrataCounts counts(strata, goal);
  const Members members(strata);
  const std::int64_t samples = strata.of_sample.size();
  NumberTable parts(samples, std::ssize(goal.sizes));
  std::vector<std::int64_t> rows;
  for (std::int64_t stratum = 0; stratum < members.groups(); ++stratum) {
    const Interval places = members.places(stratum);
    rows.resize(places.size());
    if (goal.seed) {
      members.fill_shuffled(stratum, *goal.seed, 2 + stratum, kSplitStream, places.first, rows);
    } else {
      members.fill(places.first, rows);
    }
    auto row = rows.begin();
    for (std::int64_t part = 0; row != rows.end(); ++part) {
      for (const auto end = row + counts.count(stratum, part); row != end; ++row) {
        parts.set(*row, part);
      }
    }
    report_splitting(places.end, samples);
  }
  return parts;
}

}  // namespace spmap::detail
