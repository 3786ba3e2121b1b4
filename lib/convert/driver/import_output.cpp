#include "convert/driver/import_output.hpp"

#include <algorithm>
#include <utility>

#include "convert/driver/entries.hpp"
#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "dataset/destination.hpp"
#include "dataset/hints.hpp"
#include "write/row_builder.hpp"

namespace spmap::detail {
namespace {

WriteOptions write_options_of(const Conversion& conversion) {
  const ConvertOptions& options = conversion.options;
  return {.encoding = options.pack ? Encoding::packed : Encoding::plain,
          .duplicates = options.duplicates,
          .index_dtype = options.index_dtype,
          .sync = options.sync,
          .shard_size_bytes = conversion.is_part ? 0 : options.shard_size_bytes,
          .append = options.append && !conversion.is_part,
          .memory_bytes = options.memory_bytes / 4 * 3,  // The rest is the importer's.
          .threads = options.threads,
          .internal = {.merge_names = true}};
}

}  // namespace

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
  for (FieldSchema& given : schema) {
    if (std::ranges::count(conversion.open_fields, given.name) > 0)
      given.sample_shape[0] = kAnySize;
  }
  if (!conversion.appended_to) return schema;

  const Dataset& dataset = *conversion.appended_to;
  for (FieldSchema& given : schema) {
    if (!dataset.contains(given.name)) continue;
    const Field stored = dataset[given.name];
    join_hints(stored.schema(), given, true);            // It refuses another unit of time.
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
    Schema lacked = stored;
    std::erase_if(lacked, [&](const FieldSchema& field) { return find_field(given, field.name); });
    fail(ErrorCode::invalid_argument, "has the fields {}, but {} has {}{}", names_text(given),
         where, names_text(stored),
         lacked.empty() ? ""
                        : fmt::format("; it lacks {}, which --align fills in", names_text(lacked)));
  }
  for (FieldSchema field : given) {
    const FieldSchema& other = *find_field(stored, field.name);
    field.index_base = other.index_base;
    if (field == other) continue;
    const bool only_dtype_differs =
        field.kind == other.kind && field.sample_shape == other.sample_shape;
    const bool differs_in_width = field.kind == other.kind && field.kind != FieldKind::ragged &&
                                  field.sample_shape.size() == 1 &&
                                  other.sample_shape.size() == 1 && !only_dtype_differs;
    const char* advice = differs_in_width ? kAlignAdvice : "";
    if (only_dtype_differs) {
      advice = field.name == kTensorField ? "; give --dtype" : "; --align promotes types";
    }
    fail(ErrorCode::invalid_argument, "field {} is {}, but in {} it is {}{}", in_quotes(field.name),
         describe(field), where, describe(other), advice);
  }
}

ImportOutput::ImportOutput(const Conversion& conversion)
    : conversion_(conversion), options_(write_options_of(conversion)) {}

Writer& ImportOutput::writer() {
  if (!writer_) writer_.emplace(conversion_.target, options_);
  return *writer_;
}

void ImportOutput::add(const Batch& batch) {
  if (spool_) return spool_->push(batch);
  const Tensor* entries = batch.find(kEntriesField);
  if (entries == nullptr) return writer().extend(batch);
  const FieldSchema& tensor = *find_field(options_.schema, options_.unordered_fields.front());
  writer().add_entries(tensor.name, coordinates_in(*entries, tensor.sample_shape), entries->values);
}

BatchSpool ImportOutput::take_back() {
  BatchSpool added = std::exchange(spool_, std::nullopt).value_or(BatchSpool(conversion_.target));
  if (writer_) {
    // The rows wait in the spool because a dataset has only one writer at a time.
    const auto keep = [&](std::int64_t, const Batch& batch) { added.push(batch); };
    scan(open_unpublished(*writer_, duplicates_summed_), keep,
         copying_options(conversion_.options));
    writer_.reset();
  }
  return added;
}

WriteSummary ImportOutput::finish(NameMerger& names, const std::string& attributes) {
  options_.attributes = attributes;
  names.write_to(writer());
  if (!attributes.empty()) writer().set_attributes(attributes);
  WriteSummary summary = writer().finish();
  summary.duplicates_summed += duplicates_summed_;
  return summary;
}

// The tensor is one sample, which the writer too needs whole in memory.
WriteSummary ImportOutput::finish_without_sample_axis(NameMerger& names,
                                                      const std::string& attributes) {
  const FieldSchema& tensor = options_.schema.front();
  RowBuilder builder({1, tensor.sample_shape[0]}, tensor.dtype, options_.duplicates, 0);
  BatchSpool added = take_back();
  for (Batch batch; added.pop(batch);) {
    const Tensor& entries = batch[kEntriesField];
    const auto coordinates = entries.indices.as<std::int64_t>();
    std::vector<std::int64_t> places;
    for (std::size_t i = 1; i < coordinates.size(); i += 2) places.push_back(coordinates[i]);
    builder.add(places, cast(entries.values, tensor.dtype));
  }
  options_.unordered_fields.clear();
  options_.attributes = attributes;
  names.write_to(options_);
  const Tensor row = builder.finish();
  WriteSummary summary =
      save(conversion_.target, Tensor::coo(tensor.sample_shape, row.indices, row.values), options_);
  summary.duplicates_summed = duplicates_summed_ + builder.duplicates_summed();
  return summary;
}

}  // namespace spmap::detail
