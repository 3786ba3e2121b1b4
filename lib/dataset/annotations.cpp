#include "dataset/annotations.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "dataset/column_data.hpp"
#include "dataset/hints.hpp"

namespace spmap::detail {
namespace {

std::size_t position_to_annotate(const Schema& schema, std::string_view field,
                                 std::string_view what) {
  const FieldSchema* found = find_field(schema, field);
  if (found != nullptr) return static_cast<std::size_t>(found - schema.data());
  fail(ErrorCode::unknown_field, "there is no field {} for the {}; the fields so far are {}",
       in_quotes(field), what, names_text(schema));
}

/// A field that grows is checked when its width is known.
void check_column_count(const FieldSchema& field, std::int64_t count, std::string_view what) {
  if (grows(field) || (count == width_of(field) && !field.sample_shape.empty())) return;
  fail(ErrorCode::invalid_argument, {.field = field.name},
       "{} {} do not suit samples of the shape {}", count, what, shape_text(field.sample_shape));
}

void check_hints(const std::string& field, const std::string& json) {
  try {
    check_attributes(json);
  } catch (const Error&) {
    fail(ErrorCode::invalid_argument, {.field = field}, "the hints must be a JSON object, not {}",
         in_quotes(json));
  }
}

}  // namespace

void put_hints(Schema& schema, const std::string& field, const std::string& json) {
  const std::size_t position = position_to_annotate(schema, field, "hints");
  check_hints(field, json);
  schema[position].hints = json == "{}" ? "" : json;
}

void put_hints(Schema& schema, const WriteOptions& options) {
  for (const auto& [field, json] : options.internal.hints) put_hints(schema, field, json);
  for (FieldSchema& field : schema) {
    check_hints(field.name, field.hints);
    if (field.hints == "{}") field.hints.clear();
  }
}

void carry_hints(const Field& source, const WriteOptions& options, FieldSchema& field) {
  const FieldSchema& given = source.schema();
  if (field.hints.empty() && field.kind == given.kind) field.hints = given.hints;
  if (field.hints.empty() || field.hints != given.hints) return;
  const Names categories = source.category_names();
  if (field.dtype != given.dtype && categories.empty()) drop_value_hints(field.hints);
  const auto names = options.category_names.find(field.name);
  if (names != options.category_names.end() && names->second != categories) {
    set_text_hint(field.hints, "categories", "");
  }
}

void put_names(Annotations& annotations, const Schema& schema, std::string_view field,
               Names FieldNames::*list, Names names) {
  const bool of_columns = list == &FieldNames::columns;
  const char* const what = of_columns ? "column names" : "category names";
  const std::size_t position = position_to_annotate(schema, field, what);
  if (const auto bad = std::ranges::find_if_not(names, is_utf8); bad != names.end()) {
    fail(ErrorCode::invalid_argument, {.field = std::string(field)},
         "the name {} is not valid UTF-8", in_quotes(*bad));
  }
  if (of_columns && !names.empty()) check_column_count(schema[position], std::ssize(names), what);
  annotations.names[position].*list = std::move(names);
}

void put_column_data(Annotations& annotations, const Schema& schema, std::string_view field,
                     const Dataset& data) {
  const std::size_t position = position_to_annotate(schema, field, "column data");
  const Array block =
      at_place({.field = std::string(field)}, [&] { return encode_column_data(data); });
  if (!block.empty()) check_column_count(schema[position], data.size(), "items of column data");
  annotations.column_data[position] = block;
}

Annotations annotations_in(const WriteOptions& options, const Schema& schema) {
  Annotations annotations{.names = std::vector<FieldNames>(schema.size()),
                          .column_data = std::vector<Array>(schema.size())};
  for (const FieldSchema& field : schema) {
    const auto least = options.internal.least_widths.find(field.name);
    annotations.widths.push_back(
        least != options.internal.least_widths.end() && grows(field) ? least->second : 0);
  }
  for (const auto& [field, names] : options.column_names) {
    put_names(annotations, schema, field, &FieldNames::columns, names);
  }
  for (const auto& [field, names] : options.category_names) {
    put_names(annotations, schema, field, &FieldNames::categories, names);
    if (names.empty() || find_field(schema, field)->content == Content::numbers) continue;
    fail(ErrorCode::wrong_type, {.field = field},
         "category names need codes, but it holds strings");
  }
  for (const auto& [field, data] : options.column_data) {
    put_column_data(annotations, schema, field, data);
  }
  return annotations;
}

}  // namespace spmap::detail
