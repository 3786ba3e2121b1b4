#include "convert/driver/transposer.hpp"

#include <utility>

#include "convert/driver/entries.hpp"
#include "core/fail.hpp"
#include "core/structure.hpp"

namespace spmap::detail {
namespace {

bool holds_sample_names(const FieldSchema& field) {
  return field.name == kSampleNameField && field.content == Content::utf8;
}

}  // namespace

void Transposer::begin(ImportPlan plan) {
  std::swap(plan.schema.at(0), plan.schema.at(std::exchange(plan.tensor, 0)));
  const FieldSchema& tensor = plan.schema[0];
  if (!plan.has_sample_axis || tensor.sample_shape.size() != 1 ||
      tensor.kind == FieldKind::ragged) {
    fail(ErrorCode::format, {.file = input_name_},
         "only a matrix can be transposed, and this is {} of rank {}",
         tensor.kind == FieldKind::ragged ? "a ragged field" : "a tensor",
         tensor.sample_shape.size() + (plan.has_sample_axis ? 1 : 0));
  }
  for (const FieldSchema& field : std::span(plan.schema).subspan(1)) {
    if (!holds_sample_names(field)) leave_out(field.name);
  }
  given_ = std::move(plan);
}

void Transposer::leave_out(std::string_view field) {
  note_left_out(fmt::format("the field {}, whose samples are now columns", in_quotes(field)));
}

const ImportPlan& Transposer::given() const {
  if (!given_)
    fail(ErrorCode::format, {.file = input_name_}, "an importer must call begin() first");
  return *given_;
}

// The plan is held back until the first data, because column names become a field of it.
void Transposer::pass_on_plan() {
  if (std::exchange(has_passed_on_plan_, true)) return;
  ImportPlan plan = given();
  plan.schema.resize(1);
  plan.schema[0].kind = FieldKind::sparse;
  const std::int64_t columns =
      std::exchange(plan.schema[0].sample_shape[0], plan.samples.value_or(kAnySize));
  plan.samples = columns == kAnySize ? std::nullopt : std::optional(columns);
  plan.unordered = true;
  plan.may_be_in_row_order = false;
  if (!column_names_.empty() || std::exchange(plan.names_columns_last, false)) {
    plan.schema.push_back(string_field(kSampleNameField));
  }
  next_.begin(std::move(plan));
  pass_on_sample_names();
}

void Transposer::pass_on_sample_names() {
  if (column_names_.empty()) return;
  next_.extend({{std::string(kSampleNameField), Tensor::strings(column_names_)}});
  column_names_ = {};
}

void Transposer::extend(const Batch& batch) {
  const Schema& schema = given().schema;
  if (const Tensor* found = batch.find(schema[0].name)) {
    Tensor tensor = *found;
    Array coordinates;
    try {
      coordinates = coordinates_of(tensor, rows_);
    } catch (const Error& error) {
      throw placed({.file = input_name_}, Error(ErrorCode::format, error.place(), error.cause()));
    }
    add_entries(coordinates, tensor.values);
  }
  for (const FieldSchema& field : schema) {
    for (std::int64_t row = 0; holds_sample_names(field) && row < batch.samples(); ++row) {
      row_names_.emplace_back(batch[field.name].string_at(row));
    }
  }
  rows_ += batch.samples();
}

void Transposer::add_entries(const Array& coordinates, const Array& values) {
  pass_on_plan();
  const Array wide = cast(coordinates, DType::int64);
  const auto pairs = wide.as<std::int64_t>();
  Array swapped = Array::allocate(DType::int64, pairs.size() / 2 * 2);
  auto* out = mutable_data_of<std::int64_t>(swapped);
  for (std::size_t i = 0; i < swapped.size(); i += 2) {
    out[i] = pairs[i + 1];
    out[i + 1] = pairs[i];
  }
  next_.add_entries(swapped, values);
}

void Transposer::set_column_names(std::vector<std::string> names) {
  if (has_passed_on_plan_ && !given().names_columns_last) return note_left_out("the column names");
  column_names_ = std::move(names);
}

void Transposer::set_column_data(std::string_view field, const Dataset& /*data*/) {
  if (field != given().schema[0].name) return;
  note_left_out(
      fmt::format("the column data of {}, whose columns are now samples", in_quotes(field)));
}

void Transposer::set_category_names(std::string_view field, std::vector<std::string> names) {
  if (given_ && field == given_->schema[0].name) next_.set_category_names(field, std::move(names));
}

void Transposer::start_indices_at_zero() {
  if (given_) pass_on_plan();
  next_.start_indices_at_zero();
}

std::optional<std::int64_t> Transposer::finish() {
  if (!given_) return std::nullopt;
  pass_on_plan();
  pass_on_sample_names();
  next_.set_column_names(std::move(row_names_));
  const bool has_counted_rows = !given_->samples && !given_->shares_samples;
  return has_counted_rows ? std::optional(rows_) : std::nullopt;
}

}  // namespace spmap::detail
