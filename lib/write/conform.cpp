#include "write/conform.hpp"

#include <algorithm>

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

Tensor arrange_tensor(const Tensor& given, const FieldSchema& field, SampleNumbers numbers) {
  Tensor tensor = unfold_single_row(given);
  check_structure(tensor, numbers);
  const bool ragged_field = field.kind == FieldKind::ragged;
  if (tensor.layout != Layout::dense && (tensor.layout == Layout::ragged) != ragged_field) {
    fail(ErrorCode::wrong_type, "expected {} samples, but got {} ones", name_of(field.kind),
         ragged_field ? "sparse" : "ragged");
  }
  if (tensor.layout == Layout::coo) tensor = to_csr(tensor, numbers);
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
  encode_records(rows, 0, samples, field.records.mutable_data(), offsets + 1);
}

EncodedField encode_field(Tensor tensor, const FieldSchema& field, const WriteOptions& options,
                          SampleNumbers numbers) {
  if (field.kind == FieldKind::sparse) {
    check_index_dtype(options, field, inner_sizes(tensor.shape));
    if (tensor.layout == Layout::dense) tensor = to_csr(tensor, numbers);
  }
  cast_tensor(tensor, field.dtype, numbers);
  if (tensor.layout == Layout::csr) {
    make_canonical(tensor, options.duplicates, numbers);
    if (field.kind == FieldKind::dense) tensor = to_format(tensor, {.layout = Layout::dense});
  }
  if (field.content == Content::utf8) check_utf8(tensor, numbers);
  EncodedField encoded{std::move(tensor)};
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

void check_field_names(const Batch& batch, const Schema& schema) {
  for (const auto& [name, tensor] : batch.fields) {
    if (find_field(schema, name) == nullptr) {
      fail(ErrorCode::invalid_argument, "unexpected field {}; expected {}", in_quotes(name),
           names_text(schema));
    }
    if (batch.find(name) != &tensor) {
      fail(ErrorCode::invalid_argument, "field {} occurs twice", in_quotes(name));
    }
  }
  for (const FieldSchema& field : schema) {
    if (batch.find(field.name) != nullptr) continue;
    fail(ErrorCode::invalid_argument, "field {} is missing; expected {}", in_quotes(field.name),
         names_text(schema));
  }
}

}  // namespace

Batch arrange_batch(const Batch& batch, const Schema& schema, std::int64_t first_sample) {
  const bool in_order =
      std::ranges::equal(batch.fields, schema, {}, &Batch::Field::first, &FieldSchema::name);
  if (!in_order) check_field_names(batch, schema);
  Batch arranged;
  arranged.fields.reserve(schema.size());
  for (const FieldSchema& field : schema) {
    const Tensor& given =
        in_order ? batch.fields[arranged.fields.size()].second : batch[field.name];
    try {
      arranged.fields.emplace_back(field.name, arrange_tensor(given, field, {first_sample}));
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
  constexpr std::uint64_t kLeastPartBytes = 1 << 20;
  Batch arranged = arrange_batch(batch, schema, first_sample);
  const std::uint64_t size_bytes = size_bytes_of(arranged, 0, arranged.samples());
  std::vector<EncodedBatch> parts;
  if (options.threads == 1 || size_bytes < 2 * kLeastPartBytes) {
    parts.push_back(encode_part(std::move(arranged), schema, options, first_sample));
    return parts;
  }
  const std::uint64_t part_bytes =
      std::max(kLeastPartBytes, size_bytes / static_cast<std::uint64_t>(2 * options.threads));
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
