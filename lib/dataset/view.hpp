#pragma once

// What a Dataset is inside: some samples of a set of files, and fields that have a value for each.

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "dataset/labels.hpp"
#include "dataset/row_map.hpp"
#include "dataset/shard_set.hpp"
#include "steps/step.hpp"

namespace spmap::detail {

/// Consecutive samples of a field that come from one place, and pass through the same steps.
struct FieldPart {
  /// Null if every sample is `filler`.
  std::shared_ptr<const ShardSet> set{};
  std::size_t position = 0;  ///< Of the stored field in `set`.
  std::shared_ptr<const Tensor> filler{};
  /// Its samples, numbered across the parts.
  std::int64_t first = 0;
  std::int64_t end = 0;
  std::vector<SharedStep> steps{};

  const StoredField& stored() const noexcept { return set->contents().fields[position]; }
};

/// Some samples of one part.
struct LocatedRows {
  const FieldPart* part;
  SampleRefs samples;     ///< As its files know them. Empty for a filler.
  SampleNumbers numbers;  ///< Counted across the parts, for errors.
  /// The place of each among the samples that were asked for.
  SampleNumbers places;

  std::int64_t size() const noexcept { return std::ssize(numbers.rows); }
};

struct ViewField {
  FieldSchema schema;  ///< After the steps, and perhaps reshaped.
  DType index_dtype = DType::int64;
  std::vector<FieldPart> parts{};  ///< At least one.
  /// Which samples of the parts it has. Null if the parts are numbered as the view's files are.
  std::shared_ptr<const RowMap> own_rows{};
  Labels labels{};

  /// Whether it is one stored field, without steps.
  bool is_stored() const noexcept {
    return parts.size() == 1 && parts[0].set && parts[0].steps.empty();
  }
  bool keeps_first_axis() const noexcept;
  bool has_open_width() const noexcept { return labels.has_open_width && keeps_first_axis(); }
  /// Runs `step` after those that there are.
  void add_step(const SharedStep& step);
};

/// What a Dataset and its Fields share. It never changes once it is shared.
struct View {
  /// The data that was opened, and which of its samples the view has. Most fields are stored there.
  std::shared_ptr<const ShardSet> set;
  RowMap rows;
  std::vector<ViewField> fields;

  bool has_all_rows() const noexcept { return rows.is_all(set->samples()); }
  const RowMap& rows_of(const ViewField& field) const noexcept {
    return field.own_rows ? *field.own_rows : rows;
  }
  bool has_all_rows_of(const ViewField& field) const noexcept {
    return rows_of(field).is_all(field.parts.back().end);
  }
  ErrorPlace place(const ViewField& field) const { return {set->name(), field.schema.name}; }
  /// `set`, and then the others from which fields are read.
  std::vector<std::shared_ptr<const ShardSet>> sets() const;

  /// An error (unknown_field) that lists the fields.
  std::size_t position_of(std::string_view field) const;
  // The checks of what a user asks for. Each refuses a lone tensor of rank 1, too.
  void check_rows(Rows wanted) const;
  void check_range(std::int64_t first, std::int64_t end) const;
  void check_has_samples() const;

  /// Calls `take` for each part that has some of `wanted`, which must be in range. What it is given
  /// lies in this thread's buffers.
  void locate(const ViewField& field, Rows wanted,
              const std::function<void(const LocatedRows&)>& take) const;
  /// Calls `take(reader, first, end)` for each stretch of a file that holds some of the samples
  /// `first` to `end`. A stretch goes on over up to `bridged` samples that the view leaves out.
  void for_each_stretch(
      const ViewField& field, std::int64_t first, std::int64_t end, std::int64_t bridged,
      const std::function<void(const FieldReader&, std::int64_t, std::int64_t)>& take) const;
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

/// Reads no name.
inline bool has_categories(const Field& field) noexcept {
  return !ViewAccess::field(field).labels.categories.empty();
}

/// A dataset of the view's samples, with this one field.
inline Dataset only_field(const View& view, ViewField field) {
  return ViewAccess::dataset({view.set, view.rows, {std::move(field)}});
}

/// All of one file that is no manifest.
Dataset open_file(Origin opened);
/// All of a directory.
Dataset dataset_in(const std::shared_ptr<const Origin>& origin);

/// The same samples, read past the page cache, if they exceed the available memory, were opened
/// with Io::automatic, and lie on a file system that allows it.
std::optional<Dataset> reopen_direct_if_past_ram(const Dataset& data);

}  // namespace spmap::detail
