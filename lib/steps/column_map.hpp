#pragma once

// Which new columns each old column of a field becomes. It serves the samples, the names and the
// column data of a view alike.

#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

namespace spmap::detail {

/// No column, old or new.
inline constexpr std::int32_t kNoColumn = -1;

/// Immutable. A new column that no old one becomes is a gap.
class ColumnMap {
 public:
  /// New column i is `chosen[i]` of `old_width`, or a gap for kNoColumn.
  static ColumnMap choosing(std::span<const std::int64_t> chosen, std::int64_t old_width);
  /// Old column i becomes `targets[i]`, which are distinct but for kNoColumn. It takes no memory
  /// for gaps, of which each of many aligned parts may have very many.
  static ColumnMap placing(std::vector<std::int32_t> targets, std::int64_t new_width);

  std::int64_t new_width() const noexcept { return new_width_; }
  /// The new columns that are a second or later copy of an old one.
  std::int64_t repeats() const noexcept { return repeats_; }
  bool has_gaps() const noexcept { return has_gaps_; }
  bool keeps_order() const noexcept { return keeps_order_; }

  std::int32_t first_copy(std::int64_t old_column) const;
  std::int32_t next_copy(std::int32_t new_column) const noexcept {
    return repeats_ == 0 ? kNoColumn : next_copies_[static_cast<std::size_t>(new_column)];
  }
  /// first_copy() of each old column. Empty if there are far too many, as of hashed features.
  std::span<const std::int32_t> table() const noexcept { return table_; }
  /// Beside the table, 1 for each old column that stays and otherwise 0, which is far more likely
  /// to stay in the first-level cache. Empty if all stay.
  std::span<const std::uint8_t> stays() const noexcept { return stays_; }

  /// Calls `take(new_column, old_column)` for all but the gaps, in any order.
  template <class Take>
  void for_each(const Take& take) const {
    const auto take_copies = [&](std::size_t old_column, std::int32_t copy) {
      for (; copy != kNoColumn; copy = next_copy(copy))
        take(static_cast<std::size_t>(copy), old_column);
    };
    for (std::size_t column = 0; column < table_.size(); ++column)
      take_copies(column, table_[column]);
    for (const auto& [column, copy] : hashed_) take_copies(static_cast<std::size_t>(column), copy);
  }

 private:
  explicit ColumnMap(std::int64_t new_width);
  void find_stays();

  std::int64_t new_width_;
  std::vector<std::int32_t> table_;
  std::unordered_map<std::int64_t, std::int32_t> hashed_;  // In place of the table.
  std::vector<std::uint8_t> stays_;
  std::vector<std::int32_t> next_copies_;
  std::int64_t repeats_ = 0;
  bool has_gaps_ = false;
  bool keeps_order_ = true;
};

using SharedColumnMap = std::shared_ptr<const ColumnMap>;

}  // namespace spmap::detail
