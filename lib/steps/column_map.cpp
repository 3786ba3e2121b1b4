#include "steps/column_map.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "core/structure.hpp"

namespace spmap::detail {

ColumnMap::ColumnMap(std::int64_t new_width) : new_width_(new_width) {
  if (new_width <= kInt32Max) return;
  fail(ErrorCode::invalid_argument, "at most {} columns can be chosen, not {}", kInt32Max,
       new_width);
}

ColumnMap ColumnMap::choosing(std::span<const std::int64_t> chosen, std::int64_t old_width) {
  constexpr std::int64_t kSmallTable = 1 << 22;
  ColumnMap map(std::ssize(chosen));
  if (old_width <= std::max(kSmallTable, 16 * map.new_width_)) {
    map.table_.assign(static_cast<std::size_t>(old_width), kNoColumn);
  }
  map.next_copies_.assign(chosen.size(), kNoColumn);
  std::int64_t later_column = kInt64Max;
  for (auto target = static_cast<std::int32_t>(chosen.size()); target-- > 0;) {
    const std::int64_t column = chosen[static_cast<std::size_t>(target)];
    map.has_gaps_ = map.has_gaps_ || column == kNoColumn;
    if (column == kNoColumn) continue;
    std::int32_t& first = map.table_.empty()
                              ? map.hashed_.try_emplace(column, kNoColumn).first->second
                              : map.table_[static_cast<std::size_t>(column)];
    map.repeats_ += first != kNoColumn ? 1 : 0;
    map.next_copies_[static_cast<std::size_t>(target)] = std::exchange(first, target);
    map.keeps_order_ = map.keeps_order_ && column < later_column;
    later_column = column;
  }
  map.find_stays();
  return map;
}

ColumnMap ColumnMap::placing(std::vector<std::int32_t> targets, std::int64_t new_width) {
  ColumnMap map(new_width);
  map.table_ = std::move(targets);
  std::int32_t earlier_target = kNoColumn;
  for (const std::int32_t target : map.table_) {
    if (target == kNoColumn) continue;
    map.keeps_order_ = map.keeps_order_ && target > earlier_target;
    earlier_target = target;
  }
  map.has_gaps_ = std::ssize(map.table_) - std::ranges::count(map.table_, kNoColumn) < new_width;
  map.find_stays();
  return map;
}

void ColumnMap::find_stays() {
  if (std::ranges::find(table_, kNoColumn) == table_.end()) return;
  stays_.reserve(table_.size());
  for (const std::int32_t target : table_) stays_.push_back(target != kNoColumn ? 1 : 0);
}

std::int32_t ColumnMap::first_copy(std::int64_t old_column) const {
  if (!table_.empty()) return table_[static_cast<std::size_t>(old_column)];
  const auto found = hashed_.find(old_column);
  return found == hashed_.end() ? kNoColumn : found->second;
}

}  // namespace spmap::detail
