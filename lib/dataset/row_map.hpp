#pragma once

#include <cstdint>
#include <vector>

#include "core/structure.hpp"
#include "spmap/dataset.hpp"

namespace spmap::detail {

/// Which samples of the files a view has. Slices and concatenations take no memory for each sample.
class RowMap {
 public:
  RowMap() = default;
  static RowMap range(std::int64_t first, std::int64_t count);
  static RowMap list(std::vector<std::int64_t> rows);

  std::int64_t size() const noexcept { return size_; }
  /// Whether it is all `samples` of the files, in order.
  bool is_all(std::int64_t samples) const noexcept {
    return size_ == samples && (size_ == 0 || (segments_.size() == 1 && segments_[0].rows.empty() &&
                                               segments_[0].shift == 0));
  }

  /// False may also mean that the same samples were chosen in two ways.
  bool is_same_as(const RowMap& other) const noexcept;

  /// Turns numbers in the view, which must be in range, into numbers in the files.
  void translate(Rows rows, std::int64_t* out) const;
  RowMap slice(std::int64_t first, std::int64_t end) const;
  /// Adds the samples of `other`, whose files come after `shift` samples.
  void append(const RowMap& other, std::int64_t shift);

  /// Calls `take(first, end)` for each run of neighbours in the files.
  template <class Take>
  void for_each_run(const Take& take) const {
    for (const Segment& segment : segments_) {
      for (std::int64_t i = 0; i < segment.count;) {
        const std::int64_t first = segment.at(i);
        std::int64_t count = segment.rows.empty() ? segment.count : 1;
        while (i + count < segment.count && segment.at(i + count) == first + count) ++count;
        take(first, first + count);
        i += count;
      }
    }
  }

 private:
  struct Segment {
    std::int64_t start;  // In the view.
    std::int64_t count;
    std::int64_t shift;
    Array rows;  // Empty for 0, 1, 2, ...

    std::int64_t at(std::int64_t i) const {
      return shift + (rows.empty() ? i : data_of<std::int64_t>(rows)[i]);
    }
  };

  void add(Segment segment);
  std::vector<Segment>::const_iterator segment_of(std::int64_t row) const;

  std::vector<Segment> segments_;
  std::int64_t size_ = 0;
};

}  // namespace spmap::detail
