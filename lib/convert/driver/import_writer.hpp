#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "convert/driver/conversion.hpp"
#include "convert/driver/import_output.hpp"
#include "convert/driver/name_book.hpp"
#include "spmap/error.hpp"

namespace spmap::detail {

/// An entry that the writer met twice, in the terms of the input that it came from.
struct RepeatedEntry {
  /// Empty if the inputs share their samples.
  std::optional<std::size_t> input;
  Shape coordinates;
};

/// Stacks the inputs' samples, gives them the wanted shape and type, and writes them. Its errors
/// name the input, and are never invalid_argument.
class ImportWriter final : public ImportSink {
 public:
  ImportWriter(const Conversion& conversion, Findings& findings, ConvertSummary& summary);

  void start_input(const Input& input);
  /// For the next begin(). Only spmap input has other than the first field as its tensor.
  void choose_tensor(std::size_t field) { tensor_ = field; }
  /// Call it before begin() if end_input() will give the width.
  void expect_width_at_end() { width_comes_at_end_ = true; }
  void end_input(std::optional<std::int64_t> width = std::nullopt);
  void finish();

  void begin(ImportPlan plan) override;
  void extend(const Batch& batch) override;
  void add_entries(const Array& coordinates, const Array& values) override;
  void set_column_names(std::vector<std::string> names) override;
  void set_category_names(std::string_view field, std::vector<std::string> names) override;
  void make_label_lists(DType /*dtype*/) override {
    if (!std::exchange(findings_.multi_label, true)) start_over();
  }
  void note_assumed(std::string phrase) override;
  void note_left_out(std::string phrase) override;
  std::size_t batch_bytes() const noexcept override;

  void set_column_names_of(std::string_view field, std::vector<std::string> names);
  /// Keys that an earlier input had are left out if they differ.
  void add_attributes(const std::string& json) override;

  /// Whether it threw StartOver, which an extra importer may have turned into something else.
  bool wants_to_start_over() const noexcept { return wants_to_start_over_; }
  /// What `error` from finish() is about, if that is a duplicate.
  std::optional<RepeatedEntry> repeated_entry(const Error& error) const;

 private:
  struct Part {
    std::int64_t first_sample;
    Shape sample_shape;
  };

  template <class Step>
  void naming_input(const Step& step);
  [[noreturn]] void start_over();
  const FieldSchema& given_tensor() const { return plan_->schema[tensor_]; }
  const FieldSchema& stored_tensor() const;
  std::optional<Shape> wanted_shape() const;
  ImportOutput::Order order_for(const Schema& schema) const;
  void keep_declared_width(Shape& stored) const;
  void open_or_continue();
  void fit_to_stored_shape(Tensor& tensor) const;
  void take_entries(Array coordinates, const Array& values);
  void settle_shape();

  const Conversion& conversion_;
  Findings& findings_;
  ConvertSummary& summary_;
  NameBook names_;
  std::string attributes_;
  std::optional<ImportOutput> output_;
  std::vector<Part> parts_;
  std::size_t tensor_ = 0;
  std::int64_t samples_ = 0;
  std::int64_t entries_ = 0;
  bool shares_samples_ = false;
  bool wants_to_start_over_ = false;
  bool width_comes_at_end_ = false;
  std::optional<std::int64_t> width_at_end_;
  /// The largest coordinates so far, plus 1. That of the samples starts afresh with each input.
  Shape extent_;

  // Of the current input.
  std::string name_;
  std::optional<ImportPlan> plan_;  // That of the last input that had one.
  bool has_begun_ = false;
  std::int64_t batch_samples_ = 0;
};

}  // namespace spmap::detail
