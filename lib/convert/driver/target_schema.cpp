#include "convert/driver/target_schema.hpp"

#include <algorithm>

#include "convert/driver/entries.hpp"
#include "core/fail.hpp"
#include "core/schema.hpp"

namespace spmap::detail {

Shape stored_sample_shape(const Shape& given, const std::optional<Shape>& wanted) {
  if (!is_fully_known(given)) return wanted.value_or(given);
  const auto size = try_product(given);
  if (!size) {
    fail(ErrorCode::invalid_argument,
         "a sample of the shape {} is past the limit of 2^63 positions", shape_text(given));
  }
  if (!wanted) return given;
  const bool is_open = !is_fully_known(*wanted);
  const std::int64_t wanted_size = product(is_open ? inner_sizes(*wanted) : ShapeSpan(*wanted));
  if (is_open ? wanted_size == 0 || *size % wanted_size != 0 : *size != wanted_size) {
    fail(ErrorCode::invalid_argument, "samples of the shape {} cannot be given the shape {}",
         shape_text(given), shape_text(*wanted));
  }
  return resolve_shape(*wanted, given);
}

Schema target_schema(Schema schema, std::size_t tensor, const std::optional<Shape>& wanted,
                     const Conversion& conversion) {
  FieldSchema& field = schema[tensor];
  field.dtype = conversion.options.dtype.value_or(field.dtype);
  if (field.kind != FieldKind::ragged) {
    field.sample_shape = stored_sample_shape(field.sample_shape, wanted);
  } else if (wanted && wanted != field.sample_shape) {
    fail(ErrorCode::wrong_type, "the ragged field {} cannot be reshaped", in_quotes(field.name));
  }
  if (!conversion.appended_to) return schema;

  const Dataset& dataset = *conversion.appended_to;
  for (FieldSchema& given : schema) {
    if (!dataset.contains(given.name)) continue;
    const Field stored = dataset[given.name];
    if (&given != &field) given.dtype = stored.dtype();  // The writer refuses what does not fit.
    given.index_base = stored.schema().index_base;
    if (stored.has_open_width() && !given.sample_shape.empty()) given.sample_shape[0] = kAnySize;
  }
  Schema stored_schema;
  for (const Field& stored : dataset.fields()) {
    stored_schema.push_back(stored.schema());
    stored_schema.back().sample_shape = growing_shape(stored);
  }
  require_same_fields(schema, stored_schema, "the dataset");
  return stored_schema;
}

void require_same_fields(const Schema& given, const Schema& stored, std::string_view where) {
  const auto is_stored = [&](const FieldSchema& field) {
    return find_field(stored, field.name) != nullptr;
  };
  if (given.size() != stored.size() || !std::ranges::all_of(given, is_stored)) {
    fail(ErrorCode::invalid_argument, "has the fields {}, but {} has {}", names_text(given), where,
         names_text(stored));
  }
  for (FieldSchema field : given) {
    const FieldSchema& other = *find_field(stored, field.name);
    field.index_base = other.index_base;
    if (field == other) continue;
    const bool only_dtype_differs =
        field.kind == other.kind && field.sample_shape == other.sample_shape;
    fail(ErrorCode::invalid_argument, "field {} is {}, but in {} it is {}{}", in_quotes(field.name),
         describe(field), where, describe(other),
         only_dtype_differs && field.name == kTensorField ? "; give --dtype" : "");
  }
}

}  // namespace spmap::detail
