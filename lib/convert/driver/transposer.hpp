#pragma once

// --transpose, as a sink between an importer and the driver.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "convert/format.hpp"

namespace spmap::detail {

/// Swaps the axes of one input's matrix, and its column names with its sample names. Other fields
/// describe what are now columns, and are left out, as is the column data. With
/// `swaps_annotations`, those that have no columns of the matrix become column data instead, and
/// the column data fields.
class Transposer final : public ImportSink {
 public:
  Transposer(ImportSink& next, std::string input_name, bool swaps_annotations)
      : next_(next), input_name_(std::move(input_name)), swaps_annotations_(swaps_annotations) {}

  void begin(ImportPlan plan) override;
  void extend(const Batch& batch) override;
  void add_entries(const Array& coordinates, const Array& values) override;
  void set_column_names(std::vector<std::string> names) override;
  void set_other_column_names(std::string_view field, std::vector<std::string> names) override;
  void set_column_data(std::string_view field, const Dataset& data) override;
  void set_category_names(std::string_view field, const std::vector<std::string>& names) override;
  void add_attributes(const std::string& json) override { next_.add_attributes(json); }
  void start_indices_at_zero() override;
  void make_label_lists(DType /*dtype*/) override { leave_out(kLabelField); }
  void note_lost(const Damage& damage) override { next_.note_lost(damage); }
  void note_lines(const LineCounts& lines) override { next_.note_lines(lines); }
  void note_assumed(std::string phrase) override { next_.note_assumed(std::move(phrase)); }
  void note_left_out(std::string phrase) override { next_.note_left_out(std::move(phrase)); }
  void note_unknown_keep(std::string name, std::string cause) override {
    next_.note_unknown_keep(std::move(name), std::move(cause));
  }
  std::size_t batch_bytes() const noexcept override { return next_.batch_bytes(); }

  /// Call it after the importer. Returns the width of the result, if the plan could not give it.
  std::optional<std::int64_t> finish();

 private:
  const ImportPlan& given() const;
  void leave_out(std::string_view field);
  void pass_on_plan();
  void pass_on_samples();
  void pass_on_column_data();

  ImportSink& next_;
  std::string input_name_;
  bool swaps_annotations_;
  std::optional<ImportPlan> given_;
  bool has_passed_on_plan_ = false;
  std::int64_t rows_ = 0;
  std::vector<std::string> column_names_;
  std::vector<std::string> row_names_;
  /// The column data, with the names that it has as fields.
  std::optional<Dataset> new_fields_;
  /// The fields that become column data, under their present names, and their samples so far.
  WriteOptions new_entries_;
  std::vector<Dataset> entry_chunks_;
};

}  // namespace spmap::detail
