#include "write/conform.hpp"

#include <algorithm>
#include <utility>

#include "codec/packed.hpp"
#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "core/schema.hpp"
#include "core/threads.hpp"

namespace spmap::detail {
namespace {

/// Whether `given` looks like several samples of the shape `wanted`, which an open width would take
/// for one.
bool is_many(ShapeSpan given, ShapeSpan wanted) {
  return given.size() > wanted.size() && product(given.first(given.size() - wanted.size())) != 1;
}

/// Samples are reshaped only between ranks: within one, other sizes are likely a transposition.
void fit_sample_shape(Tensor& tensor, const FieldSchema& field) {
  const ShapeSpan given = inner_sizes(tensor.shape);
  const ShapeSpan wanted = field.sample_shape;
  const bool any_first_size = width_of(field) == kAnySize;
  if (given.size() == wanted.size()) {
    if (std::ranges::equal(inner_sizes(given), inner_sizes(wanted)) &&
        (any_first_size || std::ranges::equal(given, wanted))) {
      return;
    }
  } else if (field.kind != FieldKind::ragged && !(any_first_size && is_many(given, wanted))) {
    Shape shape = with_sample_axis(tensor.samples(), wanted);
    if (any_first_size) shape[1] = product(given) / product(inner_sizes(wanted));
    if (product(inner_sizes(shape)) == product(given)) {
      tensor.shape = std::move(shape);
      return;
    }
  }
  fail(ErrorCode::invalid_argument, "expected samples of the shape {}, but got {}",
       shape_text(wanted), shape_text(given));
}

Tensor ragged_from_dense(const Tensor& dense) {
  std::vector<std::int64_t> offsets(static_cast<std::size_t>(dense.samples()) + 1);
  for (std::size_t i = 1; i < offsets.size(); ++i) offsets[i] = offsets[i - 1] + dense.shape[1];
  return Tensor::ragged(std::move(offsets), dense.values,
                        Shape(dense.shape.begin() + 2, dense.shape.end()));
}

Tensor arrange_tensor(const Tensor& given, const FieldSchema& field, const WriteOptions& options,
                      SampleNumbers numbers) {
  Tensor tensor = unfold_single_row(given);
  check_structure(tensor, numbers);
  const bool ragged_field = field.kind == FieldKind::ragged;
  if (tensor.layout != Layout::dense && (tensor.layout == Layout::ragged) != ragged_field) {
    fail(ErrorCode::wrong_type, "expected {} samples, but got {} ones", name_of(field.kind),
         ragged_field ? "sparse" : "ragged");
  }
  if (tensor.layout == Layout::coo) tensor = to_csr(tensor, numbers);
  // Samples of just the size that an open field is known to have are reshaped as for a fixed one.
  if (const auto least = options.internal.least_widths.find(field.name);
      least != options.internal.least_widths.end() && grows(field)) {
    Shape known = with_sample_axis(tensor.samples(), field.sample_shape);
    known[1] = least->second;
    if (known.size() != tensor.shape.size() &&
        try_product(inner_sizes(known)) == product(inner_sizes(tensor.shape)))
      tensor.shape = known;
  }
  fit_sample_shape(tensor, field);
  return ragged_field && tensor.layout == Layout::dense ? ragged_from_dense(tensor) : tensor;
}

void pack_rows(EncodedField& field) {
  Tensor& rows = field.rows;
  const auto samples = static_cast<std::size_t>(rows.samples());
  rows.indptr = cast(rows.indptr, DType::int64);
  field.records.reallocate(DType::uint8,
                           max_records_size(samples, rows.values.size(), rows.dtype()));
  field.record_offsets.reallocate(DType::int64, samples + 1);
  auto* offsets = mutable_data_of<std::int64_t>(field.record_offsets);
  offsets[0] = 0;
  std::byte* const records = field.records.mutable_data();
  encode_records(rows, 0, samples, records, offsets + 1);
  field.record_features.reallocate(DType::uint8, samples);
  auto* features = mutable_data_of<RecordFeatures>(field.record_features);
  for (std::size_t i = 0; i < samples; ++i) {
    features[i] = record_features({records + offsets[i], records + offsets[i + 1]});
  }
}

/// Every value must be -1, or have a name among those that the options give.
void check_codes(const Tensor& tensor, const FieldSchema& field, const WriteOptions& options,
                 SampleNumbers numbers) {
  const auto named = options.category_names.find(field.name);
  if (named == options.category_names.end() || named->second.empty()) return;
  Tensor wide = tensor;
  cast_tensor(wide, DType::int64, numbers);
  const auto codes = wide.values.as<std::int64_t>();
  const std::int64_t count = std::ssize(named->second);
  for (std::int64_t i = values_before(wide, 0), end = values_before(wide, wide.samples()); i < end;
       ++i) {
    const std::int64_t code = codes[static_cast<std::size_t>(i)];
    if (code >= -1 && code < count) continue;
    const std::int64_t sample = first_where(
        0, wide.samples(), [&](std::int64_t each) { return values_before(wide, each + 1) > i; });
    fail(ErrorCode::invalid_argument, {.sample = numbers(sample)},
         "the code {} has no name: there are {} category names, and -1 is missing", code, count);
  }
}

EncodedField encode_field(Tensor tensor, const FieldSchema& field, const WriteOptions& options,
                          SampleNumbers numbers) {
  if (field.kind == FieldKind::sparse) {
    check_index_dtype(options, field, inner_sizes(tensor.shape));
    if (tensor.layout == Layout::dense) tensor = to_csr(tensor, numbers);
  }
  cast_tensor(tensor, field.dtype, numbers);
  std::int64_t summed = 0;
  if (tensor.layout == Layout::csr) {
    summed = values_before(tensor, tensor.samples());
    make_canonical(tensor, options.duplicates, numbers);
    summed -= values_before(tensor, tensor.samples());
    if (field.kind == FieldKind::dense) tensor = to_format(tensor, {.layout = Layout::dense});
  }
  if (field.content == Content::utf8) check_utf8(tensor, numbers);
  check_codes(tensor, field, options, numbers);
  EncodedField encoded{.rows = std::move(tensor), .duplicates_summed = summed};
  if (field.kind == FieldKind::sparse && options.encoding == Encoding::packed) pack_rows(encoded);
  return encoded;
}

EncodedBatch encode_part(Batch part, const Schema& schema, const WriteOptions& options,
                         std::int64_t first_sample) {
  EncodedBatch encoded;
  encoded.reserve(schema.size());
  for (std::size_t i = 0; i < schema.size(); ++i) {
    try {
      encoded.push_back(
          encode_field(std::move(part.fields[i].second), schema[i], options, {first_sample}));
    } catch (const Error& error) {
      throw placed({.field = schema[i].name}, error);
    }
  }
  return encoded;
}

/// A cheap sign that rows have to be sorted, which makes far smaller parts worth a thread.
bool starts_unsorted(const Batch& batch) {
  return std::ranges::any_of(batch.fields, [](const Batch::Field& field) {
    const Tensor& rows = field.second;
    constexpr std::size_t kLeastEntries = 1 << 14;
    return rows.layout == Layout::csr && rows.values.size() >= kLeastEntries &&
           !is_canonical(slice_samples(rows, 0, std::min<std::int64_t>(rows.samples(), 8)));
  });
}

/// The batch's tensors in the order of the schema.
std::vector<const Tensor*> tensors_in_order(const Batch& batch, const Schema& schema) {
  std::vector<const Tensor*> tensors(schema.size());
  if (std::ranges::equal(batch.fields, schema, {}, &Batch::Field::first, &FieldSchema::name)) {
    for (std::size_t i = 0; i < schema.size(); ++i) tensors[i] = &batch.fields[i].second;
    return tensors;
  }
  const FieldPositions positions(schema);
  for (const auto& [name, tensor] : batch.fields) {
    const std::optional<std::size_t> position = positions.find(name);
    if (!position) {
      fail(ErrorCode::invalid_argument, "unexpected field {}; expected {}", in_quotes(name),
           names_text(schema));
    }
    if (std::exchange(tensors[*position], &tensor) != nullptr) {
      fail(ErrorCode::invalid_argument, "field {} occurs twice", in_quotes(name));
    }
  }
  const auto missing = std::ranges::find(tensors, nullptr);
  if (missing == tensors.end()) return tensors;
  fail(ErrorCode::invalid_argument, "field {} is missing; expected {}",
       in_quotes(schema[missing - tensors.begin()].name), names_text(schema));
}

}  // namespace

Batch arrange_batch(const Batch& batch, const Schema& schema, const WriteOptions& options,
                    std::int64_t first_sample) {
  const std::vector<const Tensor*> tensors = tensors_in_order(batch, schema);
  Batch arranged;
  arranged.fields.reserve(schema.size());
  for (const FieldSchema& field : schema) {
    const Tensor& given = *tensors[arranged.fields.size()];
    try {
      arranged.fields.emplace_back(field.name,
                                   arrange_tensor(given, field, options, {first_sample}));
    } catch (const Error& error) {
      throw placed({.field = field.name}, error);
    }
    if (given.samples() == arranged.samples()) continue;
    fail(ErrorCode::invalid_argument, "fields of unequal length: {} has {} samples, but {} has {}",
         in_quotes(field.name), given.samples(), in_quotes(schema[0].name), arranged.samples());
  }
  return arranged;
}

std::vector<EncodedBatch> encode_batch(const Batch& batch, const Schema& schema,
                                       const WriteOptions& options, std::int64_t first_sample) {
  Batch arranged = arrange_batch(batch, schema, options, first_sample);
  const std::uint64_t least_part_bytes = starts_unsorted(arranged) ? 128 << 10 : 1 << 20;
  const std::uint64_t size_bytes = size_bytes_of(arranged, 0, arranged.samples());
  std::vector<EncodedBatch> parts;
  if (options.threads == 1 || size_bytes < 2 * least_part_bytes) {
    parts.push_back(encode_part(std::move(arranged), schema, options, first_sample));
    return parts;
  }
  const std::uint64_t part_bytes =
      std::max(least_part_bytes, size_bytes / static_cast<std::uint64_t>(2 * options.threads));
  std::vector<std::int64_t> cuts = {0};
  while (cuts.back() < arranged.samples()) {
    cuts.push_back(end_of_chunk(arranged, cuts.back(), part_bytes));
  }
  parts.resize(cuts.size() - 1);
  parallel_for(parts.size(), options.threads, [&](std::size_t i) {
    parts[i] = encode_part(slice_samples(arranged, cuts[i], cuts[i + 1]), schema, options,
                           first_sample + cuts[i]);
  });
  return parts;
}

void check_index_dtype(const WriteOptions& options, const FieldSchema& field,
                       std::span<const std::int64_t> sample_shape) {
  if (field.kind != FieldKind::sparse || options.index_dtype != DType::int32) return;
  if (product(sample_shape) <= kInt32Max) return;
  fail(ErrorCode::invalid_argument, {.field = field.name},
       "int32 indices cannot cover samples of the shape {}", shape_text(sample_shape));
}

}  // namespace spmap::detail
