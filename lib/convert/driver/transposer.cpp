#include "convert/driver/transposer.hpp"

#include <algorithm>
#include <utility>

#include "convert/driver/entries.hpp"
#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "dataset/hints.hpp"

namespace spmap::detail {
namespace {

bool holds_sample_names(const FieldSchema& field) {
  return field.name == kSampleNameField && field.content == Content::utf8;
}

/// A layer, raw and an obsp are matrices in their own right.
bool can_be_column_data(const FieldSchema& field) {
  if (field.name.starts_with(kLayersPrefix) || field.name.starts_with(kObspPrefix)) return false;
  return field.kind != FieldKind::sparse || field.name.starts_with(kObsmPrefix);
}

/// `data` with the prefix `from` of its fields' names changed to `to`. The names that are `taken`
/// get the prefix of a column of obs.
Dataset renamed(const Dataset& data, std::string_view from, std::string_view to,
                std::initializer_list<std::string_view> taken = {}) {
  std::vector<std::pair<std::string, Field>> fields;
  for (const Field& field : data.fields()) {
    std::string name = field.name();
    if (name.starts_with(from)) name.replace(0, from.size(), to);
    if (std::ranges::count(taken, name) != 0) name.insert(0, "obs/");
    fields.emplace_back(std::move(name), field);
  }
  return data.select({}).assign(fields);
}

}  // namespace

void Transposer::begin(ImportPlan plan) {
  if (plan.schema.empty()) return next_.begin(std::move(plan));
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
    if (holds_sample_names(field)) continue;
    if (swaps_annotations_ && can_be_column_data(field)) {
      new_entries_.schema.push_back(field);
    } else {
      leave_out(field.name);
    }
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
  plan.least_widths.clear();
  std::string& hints = plan.schema[0].hints;
  FieldSchema names = string_field(kSampleNameField);
  const FieldSchema* old_names = find_field(given().schema, kSampleNameField);
  set_text_hint(names.hints, "index_name", text_hint(hints, "column_index_name"));
  set_text_hint(hints, "column_index_name",
                old_names != nullptr ? text_hint(old_names->hints, "index_name") : "");
  if (text_hint(hints, "layout") != "dense") set_text_hint(hints, "layout", "");
  plan.schema[0].kind = FieldKind::sparse;
  const std::int64_t columns =
      std::exchange(plan.schema[0].sample_shape[0], plan.samples.value_or(kAnySize));
  plan.samples = columns == kAnySize ? std::nullopt : std::optional(columns);
  plan.unordered = true;
  plan.may_be_in_row_order = false;
  if (!column_names_.empty() || std::exchange(plan.names_columns_last, false)) {
    plan.schema.push_back(std::move(names));
  }
  if (new_fields_) std::ranges::copy(new_fields_->schema(), std::back_inserter(plan.schema));
  next_.begin(std::move(plan));
  pass_on_samples();
}

void Transposer::pass_on_samples() {
  Batch batch;
  if (!column_names_.empty()) {
    batch.fields.emplace_back(kSampleNameField, Tensor::strings(std::exchange(column_names_, {})));
  }
  const std::optional<Dataset> data = std::exchange(new_fields_, std::nullopt);
  for (const Field& field : data ? data->fields() : std::vector<Field>()) {
    next_.set_category_names(field.name(), field.category_names());
    next_.set_other_column_names(field.name(), field.column_names());
    batch.fields.emplace_back(field.name(), field.load(true));
  }
  if (!batch.fields.empty()) next_.extend(batch);
}

void Transposer::pass_on_column_data() {
  if (entry_chunks_.empty()) return;
  for (const FieldSchema& field : new_entries_.schema) {
    new_entries_.internal.hints[field.name] = field.hints;
  }
  const Dataset all = restore(serialize(concatenate(entry_chunks_), new_entries_));
  next_.set_column_data(given().schema[0].name, renamed(all, kObsmPrefix, kVarmPrefix));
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
  Batch entries;
  for (const FieldSchema& field : new_entries_.schema) {
    if (const Tensor* items = batch.find(field.name))
      entries.fields.emplace_back(field.name, *items);
  }
  if (!entries.fields.empty()) {
    entry_chunks_.push_back(restore(serialize(entries, {.schema = new_entries_.schema})));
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

void Transposer::set_other_column_names(std::string_view field, std::vector<std::string> names) {
  if (find_field(new_entries_.schema, field) == nullptr) return;
  new_entries_.column_names[std::string(field)] = std::move(names);
}

void Transposer::set_column_data(std::string_view field, const Dataset& data) {
  const std::string& tensor = given().schema[0].name;
  if (field != tensor && find_field(new_entries_.schema, field) == nullptr) return;
  if (field == tensor && swaps_annotations_ && !has_passed_on_plan_) {
    new_fields_ = renamed(data, kVarmPrefix, kObsmPrefix, {tensor, kSampleNameField});
    return;
  }
  note_left_out(
      fmt::format("the column data of {}, whose columns are now samples", in_quotes(field)));
}

void Transposer::set_category_names(std::string_view field, const std::vector<std::string>& names) {
  if (given_ && field == given_->schema[0].name) {
    next_.set_category_names(field, names);
  } else if (find_field(new_entries_.schema, field) != nullptr && !names.empty()) {
    std::vector<std::string>& known = new_entries_.category_names[std::string(field)];
    for (std::size_t code = known.size(); code < names.size(); ++code) known.push_back(names[code]);
  }
}

void Transposer::start_indices_at_zero() {
  if (given_) pass_on_plan();
  next_.start_indices_at_zero();
}

std::optional<std::int64_t> Transposer::finish() {
  if (!given_) return std::nullopt;
  pass_on_plan();
  pass_on_samples();
  next_.set_column_names(std::move(row_names_));
  pass_on_column_data();
  const bool has_counted_rows = !given_->samples && !given_->shares_samples;
  return has_counted_rows ? std::optional(rows_) : std::nullopt;
}

}  // namespace spmap::detail
