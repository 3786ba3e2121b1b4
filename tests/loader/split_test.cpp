// Dataset::split() with SplitOptions.

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "support.hpp"

namespace spmap::test {
namespace {

using Parts = std::vector<Numbers>;
using Shares = std::vector<double>;

/// Group u has sizes[u] samples, which follow each other.
Numbers values_of_sizes(const Numbers& sizes) {
  Numbers values;
  for (std::int64_t u = 0; u < std::ssize(sizes); ++u) values.insert(values.end(), sizes[u], u);
  return values;
}

Numbers sizes_of(const Parts& parts) {
  Numbers sizes;
  for (const Numbers& part : parts) sizes.push_back(std::ssize(part));
  return sizes;
}

Numbers random_sizes(std::mt19937_64& random, std::size_t groups, std::uint64_t most) {
  Numbers sizes(groups);
  for (std::int64_t& size : sizes) size = static_cast<std::int64_t>(1 + random() % most);
  return sizes;
}

void expect_partition(const Parts& parts, std::int64_t samples) {
  EXPECT_EQ(sorted(joined(parts)), range(0, samples));
  for (const Numbers& part : parts) EXPECT_EQ(part, sorted(part));
}

void expect_stratified(const Numbers& sizes, const Shares& shares,
                       std::optional<std::uint64_t> seed) {
  const Numbers values = values_of_sizes(sizes);
  const Dataset data = with_values(values);
  const Parts parts = rows_of(data.split(shares, seed, {.stratify = "value"}));
  expect_partition(parts, data.size());
  EXPECT_EQ(sizes_of(parts), sizes_of(rows_of(data.split(shares, seed))));
  for (const Numbers& part : parts) {
    Numbers counts(sizes.size());
    for (const std::int64_t row : part) ++counts[values[row]];
    for (std::size_t u = 0; u < sizes.size(); ++u) {
      EXPECT_LT(std::abs(counts[u] * data.size() - sizes[u] * std::ssize(part)), data.size());
    }
  }
}

Parts split_by_groups(const Numbers& sizes, const Shares& shares,
                      std::optional<std::uint64_t> seed) {
  const Numbers values = values_of_sizes(sizes);
  Parts parts = rows_of(with_values(values).split(shares, seed, {.groups = "value"}));
  expect_partition(parts, std::ssize(values));
  std::map<std::int64_t, const Numbers*> part_of_group;
  for (const Numbers& part : parts) {
    for (const std::int64_t row : part) {
      EXPECT_EQ(part_of_group.try_emplace(values[row], &part).first->second, &part);
    }
  }
  return parts;
}

TEST(Stratify, PartsHaveTheirSizesAndEachStratumIsRounded) {
  std::mt19937_64 random(1);
  for (const Shares& shares : {Shares{0.8, 0.2}, {0.7, 0, 0.15, 0.15}, Shares(10, 0.1), {1}}) {
    for (const std::uint64_t most : {1, 3, 12, 600}) {
      expect_stratified(random_sizes(random, 1 + random() % 40, most), shares, random());
      expect_stratified(random_sizes(random, 1 + random() % 40, most), shares, std::nullopt);
    }
  }
}

TEST(Stratify, RoundingThatMissesTheSizesIsMended) {
  expect_stratified({7, 3, 6, 8}, {4. / 24, 4. / 24, 3. / 24, 6. / 24, 3. / 24, 4. / 24},
                    std::nullopt);
}

TEST(Stratify, EachSampleIsAsLikelyInAPartAsItsShare) {
  const Dataset data = with_values(values_of_sizes({1, 1, 1, 1, 8, 4, 1, 1, 1, 1}));
  Numbers counts(20);
  for (std::uint64_t seed = 0; seed < 2000; ++seed) {
    const Parts parts = rows_of(data.split(Shares{0.75, 0.25}, seed, {.stratify = "value"}));
    for (const std::int64_t row : parts[1]) ++counts[row];
  }
  for (const std::int64_t count : counts) EXPECT_NEAR(count, 500, 90);  // The deviation is 19.
}

TEST(SplitGroups, SharesCountSamples) {
  std::mt19937_64 random(2);
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const Numbers sizes =
        sizes_of(split_by_groups(random_sizes(random, 40, 200), {0.8, 0.1, 0.1}, seed));
    const auto samples = static_cast<double>(sizes[0] + sizes[1] + sizes[2]);
    EXPECT_NEAR(sizes[1] / samples, 0.1, 0.004);
    EXPECT_NEAR(sizes[2] / samples, 0.1, 0.004);
  }
}

TEST(SplitGroups, FindsTheOnlyGoodSplit) {
  Numbers one_huge(101, 4);
  one_huge[50] = 600;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    EXPECT_EQ(sizes_of(split_by_groups({9, 9, 6, 6, 6}, {0.5, 0.5}, seed)), (Numbers{18, 18}));
    EXPECT_EQ(sizes_of(split_by_groups(one_huge, {0.2, 0.6, 0.2}, seed)), (Numbers{200, 600, 200}));
  }
}

TEST(SplitGroups, APartIsEmptyOnlyWithoutAShareOrAGroup) {
  for (const std::optional<std::uint64_t> seed : {std::optional<std::uint64_t>(), {0}, {1}, {2}}) {
    EXPECT_EQ(sizes_of(split_by_groups({9, 9, 9}, {0.98, 0, 0.01, 0.01}, seed)),
              (Numbers{9, 0, 9, 9}));
    EXPECT_EQ(sizes_of(split_by_groups({9, 9}, {0.1, 0.7, 0.2}, seed)), (Numbers{0, 9, 9}));
    EXPECT_EQ(sizes_of(split_by_groups({9}, {0.2, 0.8}, seed)), (Numbers{0, 9}));
  }
}

TEST(SplitGroups, SeedsDifferAndWithoutOneTheGroupsStayInOrder) {
  const Numbers sizes{31, 52, 47, 80, 23, 66, 39, 71, 58, 44, 90, 27};
  std::set<Parts> different;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    different.insert(split_by_groups(sizes, {0.7, 0.3}, seed));
  }
  EXPECT_GE(different.size(), 7);
  EXPECT_EQ(split_by_groups(sizes, {0.7, 0.3}, std::nullopt),
            (Parts{range(0, 467), range(467, 628)}));
}

TEST(SplitByField, NoSamplesGiveEmptyParts) {
  const Dataset none = with_values({1}).slice(0, 0);
  EXPECT_EQ(rows_of(none.split(Shares{0.5, 0.5}, 0, {.stratify = "value"})), Parts(2));
  EXPECT_EQ(rows_of(none.split(Shares{0.5, 0.5}, 0, {.groups = "value"})), Parts(2));
}

TEST(SplitByField, NamesWhatIsWrong) {
  const Dataset data = with_values({1}, {{"real", Tensor::dense({1}, Shares{1})}});
  const auto split = [&](const SplitOptions& options) { return data.split(Shares{1}, 0, options); };
  EXPECT_ERROR(split({.stratify = "y", .groups = "y"}), invalid_argument, "stratify", "groups");
  EXPECT_ERROR(split({.stratify = "real"}), wrong_type, "stratify", "'real'", "float64");
  EXPECT_ERROR(split({.groups = "z"}), unknown_field, "'z'");
}

}  // namespace
}  // namespace spmap::test
