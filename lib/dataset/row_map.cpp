#include "dataset/row_map.hpp"

#include <algorithm>

namespace spmap::detail {

RowMap RowMap::range(std::int64_t first, std::int64_t count) {
  RowMap map;
  map.add({0, count, first, {}});
  return map;
}

RowMap RowMap::list(std::vector<std::int64_t> rows) {
  RowMap map;
  const std::int64_t count = std::ssize(rows);
  map.add({0, count, 0, std::move(rows)});
  return map;
}

void RowMap::add(Segment segment) {
  if (segment.count == 0) return;
  segment.start = size_;
  size_ += segment.count;
  if (!segments_.empty()) {
    Segment& last = segments_.back();
    if (last.rows.empty() && segment.rows.empty() && last.shift + last.count == segment.shift) {
      last.count += segment.count;
      return;
    }
  }
  segments_.push_back(std::move(segment));
}

std::vector<RowMap::Segment>::const_iterator RowMap::segment_of(std::int64_t row) const {
  if (segments_.size() == 1) return segments_.begin();
  return std::ranges::upper_bound(segments_, row, {}, &Segment::start) - 1;
}

bool RowMap::is_same_as(const RowMap& other) const noexcept {
  return std::ranges::equal(segments_, other.segments_, [](const Segment& a, const Segment& b) {
    return a.count == b.count && a.shift == b.shift && a.rows.data() == b.rows.data();
  });
}

void RowMap::translate(Rows rows, std::int64_t* out) const {
  if (segments_.size() == 1 && segments_[0].rows.empty()) {
    const std::int64_t shift = segments_[0].shift;
    std::ranges::transform(rows, out, [shift](std::int64_t row) { return row + shift; });
    return;
  }
  for (const std::int64_t row : rows) {
    const Segment& segment = *segment_of(row);
    *out++ = segment.at(row - segment.start);
  }
}

RowMap RowMap::slice(std::int64_t first, std::int64_t end) const {
  RowMap map;
  while (first < end) {
    Segment part = *segment_of(first);
    const std::int64_t skipped = first - part.start;
    part.count = std::min(part.count - skipped, end - first);
    if (part.rows.empty()) {
      part.shift += skipped;
    } else {
      part.rows =
          part.rows.slice(static_cast<std::size_t>(skipped), static_cast<std::size_t>(part.count));
    }
    first += part.count;
    map.add(std::move(part));
  }
  return map;
}

void RowMap::append(const RowMap& other, std::int64_t shift) {
  for (Segment segment : other.segments_) {
    segment.shift += shift;
    add(std::move(segment));
  }
}

}  // namespace spmap::detail
