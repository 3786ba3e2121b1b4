#pragma once

// What a Dataset is inside: some samples and some fields of a set of files.

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "core/structure.hpp"
#include "dataset/shard_set.hpp"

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

struct ViewField {
  std::size_t stored;  ///< Its position in the ShardSet.
  FieldSchema schema;  ///< Perhaps reshaped.
};

/// Some samples of one field, as its files know them.
struct LocatedRows {
  SampleRefs samples;
  SampleNumbers numbers;  ///< Counted across the files, for errors.
};

/// What a Dataset and its Fields share. It never changes once it is shared.
struct View {
  std::shared_ptr<const ShardSet> set;
  RowMap rows;
  std::vector<ViewField> fields;

  static View of_all(ShardSet::Contents contents);

  bool has_all_rows() const noexcept { return rows.is_all(set->samples()); }
  const StoredField& stored(const ViewField& field) const noexcept {
    return set->contents().fields[field.stored];
  }
  /// Whether the first axis of a sample is still the stored one.
  bool keeps_first_axis(const ViewField& field) const noexcept;
  ErrorPlace place(const ViewField& field) const { return {set->name(), field.schema.name}; }

  /// An error (unknown_field) that lists the fields.
  std::size_t position_of(std::string_view field) const;
  // The checks of what a user asks for. Each refuses a lone tensor of rank 1, too.
  void check_rows(Rows wanted) const;
  void check_range(std::int64_t first, std::int64_t end) const;
  void check_has_samples() const;

  /// `wanted` must be in range. The result lies in this thread's buffers until its next call.
  LocatedRows locate(const ViewField& field, Rows wanted) const;
  /// As Field::gather(), for rows that are in range. Returns false instead if they hold more than
  /// `most_values`.
  bool gather(const ViewField& field, Rows wanted, const TensorFormat& format, Tensor& out,
              std::int64_t most_values = kInt64Max) const;
};

/// The numbers `first` to `end`.
std::vector<std::int64_t> row_range(std::int64_t first, std::int64_t end);

/// The way between the public Dataset or Field and its View.
struct ViewAccess {
  static const View& view(const Dataset& data) noexcept { return *data.view_; }
  static const View& view(const Field& field) noexcept { return *field.view_; }
  static const ViewField& field(const Field& of) noexcept { return of.view_->fields[of.position_]; }
  static Dataset dataset(View view) {
    return Dataset(std::make_shared<const View>(std::move(view)));
  }
};

/// All of one file that is no manifest.
Dataset open_file(Origin opened);

/// The same samples, read past the page cache, if they exceed the available memory, were opened
/// with Io::automatic, and lie on a file system that allows it.
std::optional<Dataset> reopen_direct_if_past_ram(const Dataset& data);

}  // namespace spmap::detail
