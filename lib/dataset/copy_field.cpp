#include <algorithm>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "core/threads.hpp"
#include "dataset/scan.hpp"
#include "read/check_file.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

/// Opens the shards, so that nothing is allocated on a manifest's word alone.
void open_shards(const View& view, const ViewField& field) {
  view.rows.for_each_run([&](std::int64_t first, std::int64_t last) {
    view.set->for_each_part(field.stored, first, last, [](const auto&... /*part*/) {});
  });
}

Tensor allocate_whole(const View& view, const ViewField& field) {
  const auto values = static_cast<std::size_t>(count_field_values(view, field));
  Tensor whole = Tensor::dense(with_sample_axis(view.rows.size(), field.schema.sample_shape),
                               Array::allocate(field.schema.dtype, values));
  if (field.schema.kind == FieldKind::dense) return whole;
  const DType index_dtype = values > kInt32Max ? DType::int64 : view.stored(field).info.index_dtype;
  whole.layout = field.schema.kind == FieldKind::sparse ? Layout::csr : Layout::ragged;
  whole.indptr.reallocate(index_dtype, static_cast<std::size_t>(view.rows.size()) + 1);
  std::fill_n(whole.indptr.mutable_data(), size_of(index_dtype), std::byte{});
  if (whole.layout == Layout::csr) whole.indices.reallocate(index_dtype, values);
  return whole;
}

struct Chunk {
  Tensor tensor;
  std::int64_t first_sample = 0;
  std::size_t first_value = 0;
};

void copy_into(const Array& part, std::size_t first, Array& whole) {
  std::ranges::copy(bytes_of(cast(part, whole.dtype())),
                    whole.mutable_data() + first * size_of(whole.dtype()));
}

void place_chunk(const Chunk& chunk, std::int64_t values_per_unit, Tensor& whole) {
  const Tensor& part = chunk.tensor;
  copy_into(part.values, chunk.first_value, whole.values);
  if (whole.layout == Layout::dense) return;
  if (whole.layout == Layout::csr) copy_into(part.indices, chunk.first_value, whole.indices);
  const std::int64_t base = static_cast<std::int64_t>(chunk.first_value) / values_per_unit;
  visit_index_dtype(whole.indptr.dtype(), [&]<class Pointer>(Pointer) {
    Pointer* out = mutable_data_of<Pointer>(whole.indptr) + chunk.first_sample;
    for (std::int64_t i = 1; i <= part.samples(); ++i) {
      out[i] = static_cast<Pointer>(base + integer_at(part.indptr, i));
    }
  });
}

}  // namespace

std::int64_t samples_per_chunk(const View& view, const ViewField& field) {
  return samples_per_scan(view.set->samples(), view.stored(field).info.entries, field.schema.dtype);
}

std::int64_t count_field_values(const View& view, const ViewField& field) {
  if (view.has_all_rows()) return view.stored(field).info.entries;
  if (field.schema.kind == FieldKind::dense) return view.rows.size() * unit_size(field.schema);
  const std::int64_t step = samples_per_chunk(view, field);
  std::int64_t values = 0;
  for (std::int64_t first = 0; first < view.rows.size(); first += step) {
    const auto rows = row_range(first, std::min(first + step, view.rows.size()));
    const LocatedRows located(view, rows);
    values += count_values(located.samples_of(field), field.schema, located.numbers());
    ProgressScope::report({"counting", static_cast<std::uint64_t>(first),
                           static_cast<std::uint64_t>(view.rows.size())});
  }
  return values;
}

// A round gathers some chunks, which tells where each goes, and then moves them there.
Tensor copy_field(const View& view, const ViewField& field) {
  open_shards(view, field);
  Tensor whole = allocate_whole(view, field);
  if (whole.layout == Layout::dense && whole.values.empty()) return whole;
  const std::int64_t samples = view.rows.size();
  const std::int64_t step = samples_per_chunk(view, field);
  const std::int64_t per_unit = whole.layout == Layout::ragged ? unit_size(field.schema) : 1;
  const int threads = thread_count(0);
  std::vector<Chunk> chunks(4 * static_cast<std::size_t>(threads));
  std::size_t values = 0;
  for (std::int64_t first = 0; first < samples && values <= whole.values.size();) {
    std::size_t count = 0;
    for (; count < chunks.size() && first < samples; first += step)
      chunks[count++].first_sample = first;
    parallel_for(count, threads, [&](std::size_t i) {
      const std::int64_t start = chunks[i].first_sample;
      const auto rows = row_range(start, std::min(start + step, samples));
      LocatedRows(view, rows).gather(field, {}, chunks[i].tensor);
    });
    for (Chunk& chunk : std::span(chunks).first(count)) {
      chunk.first_value = std::exchange(values, values + chunk.tensor.values.size());
    }
    if (values > whole.values.size()) break;
    parallel_for(count, threads, [&](std::size_t i) { place_chunk(chunks[i], per_unit, whole); });
    ProgressScope::report({"loading", values, whole.values.size()});
  }
  if (values != whole.values.size()) {
    fail(ErrorCode::corrupt, "{}: its samples do not have the {} entries that the metadata gives",
         view.place(field), whole.values.size());
  }
  return whole;
}

}  // namespace spmap::detail
