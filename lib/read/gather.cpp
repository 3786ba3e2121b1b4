// A gather makes two passes: it locates every sample, and then copies or decodes them.

#include "read/gather.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "read/copy_rows.hpp"
#include "read/locations.hpp"

namespace spmap::detail {
namespace {

/// The values in each of a field's units.
std::int64_t values_per_unit(const FieldSchema& schema) {
  return schema.kind == FieldKind::sparse ? 1 : unit_size(schema);
}

DecodeTarget make_target(const FieldSchema& schema, DType index_dtype, std::int64_t units,
                         Tensor& out) {
  const bool sparse = schema.kind == FieldKind::sparse;
  const auto room = static_cast<std::size_t>(units * values_per_unit(schema)) + kDecodeSlackEntries;
  DecodeTarget target{schema.dtype, index_dtype, sparse ? unit_size(schema) : 0, nullptr, nullptr};
  out.values.reallocate(schema.dtype, room);
  target.values = out.values.mutable_data();
  if (sparse) {
    out.indices.reallocate(index_dtype, room);
    target.indices = out.indices.mutable_data();
  }
  return target;
}

/// Decodes into buffers of a guessed size, since counting first would wait for each record with
/// nothing else to do. False if a guess would not pay or was too small, or a record is malformed.
bool decode_uncounted(const Locations& located, const FieldSchema& schema, DType index_dtype,
                      Tensor& out) {
  constexpr std::size_t kLeastSamples = 16;
  constexpr double kMargin = 1.2;
  constexpr double kMostEntries = 1 << 24;
  const std::size_t samples = located.samples().size();
  if (samples < kLeastSamples) return false;
  const double guess = located.expected_entries() * kMargin;
  if (guess > kMostEntries) return false;
  const auto room = static_cast<std::int64_t>(guess);
  const DecodeTarget target = make_target(schema, index_dtype, room, out);
  if (decode_records(located.values(), located.starts(), room, target) != samples) return false;
  // The caller may keep the batch, and with it all that was guessed.
  if (const std::int64_t entries = located.starts()[samples]; entries < room / 2) {
    out.indices = copy_of(out.indices.slice(0, static_cast<std::size_t>(entries)));
    out.values = copy_of(out.values.slice(0, static_cast<std::size_t>(entries)));
  }
  return true;
}

[[noreturn]] void refuse_index(const Locations& located, std::size_t i, std::size_t last,
                               const DecodeTarget& target) {
  const std::int64_t* const starts = located.starts();
  const Array copied =
      Array::borrow(target.index_dtype, target.indices, static_cast<std::size_t>(starts[last]));
  std::int64_t entry = starts[i];
  const auto in_range = [&](std::int64_t index) {
    return index >= 0 && index < target.sample_size;
  };
  while (entry + 1 < starts[last] && in_range(integer_at(copied, entry))) ++entry;
  while (starts[i + 1] <= entry) ++i;
  located.refuse(i, fmt::format("index {} is out of range for a sample of size {}",
                                integer_at(copied, entry), target.sample_size));
}

void decode_counted(const Locations& located, std::size_t first, std::size_t last,
                    const DecodeTarget& target) {
  const std::int64_t end = located.starts()[last];
  const std::size_t stop = first + decode_records(located.values().subspan(first, last - first),
                                                  located.starts() + first, end, target);
  // The end moves only if the mapped bytes have changed since they were counted.
  if (stop != last || located.starts()[last] != end)
    located.refuse_record(std::min(stop, last - 1));
}

void copy_plain(const Locations& located, std::size_t first, std::size_t last,
                const DecodeTarget& target) {
  const FieldReader& field = *located.samples()[first].field;
  for (std::size_t end = 0; first < last; first = end) {
    end = located.verify_ahead(first, last);
    const PlainRows rows{field.form, located.values().subspan(first, end - first),
                         located.indices() + first, located.starts() + first, field.unit_bytes};
    if (!copy_rows(rows, target)) refuse_index(located, first, end, target);
  }
}

void copy_counted(const Locations& located, const DecodeTarget& target) {
  for (std::size_t first = 0, last = 0; first < located.samples().size(); first = last) {
    last = located.end_of_form(first);
    const bool packed = located.samples()[first].field->form == Form::packed;
    (packed ? decode_counted : copy_plain)(located, first, last, target);
  }
}

void store_pointers(std::span<const std::int64_t> starts, DType index_dtype, Array& out) {
  out.reallocate(index_dtype, starts.size());
  visit_index_dtype(index_dtype, [&]<class Pointer>(Pointer) {
    std::ranges::transform(starts, mutable_data_of<Pointer>(out),
                           [](std::int64_t start) { return static_cast<Pointer>(start); });
  });
}

}  // namespace

void gather_samples(SampleRefs samples, const FieldSchema& schema, DType index_dtype,
                    SampleNumbers numbers, Tensor& out) {
  Locations located(samples, numbers, true);
  if (!located.all_packed() || !decode_uncounted(located, schema, index_dtype, out)) {
    const std::int64_t units = located.count_units();
    if (units > kInt32Max) index_dtype = DType::int64;
    copy_counted(located, make_target(schema, index_dtype, units, out));
  }

  const std::span<const std::int64_t> starts(located.starts(), samples.size() + 1);
  const auto count = static_cast<std::size_t>(starts.back() * values_per_unit(schema));
  const bool sparse = schema.kind == FieldKind::sparse;
  out.values.reallocate(schema.dtype, count);
  if (sparse) {
    out.indices.reallocate(index_dtype, count);
  } else {
    out.indices = Array();
  }
  if (schema.kind == FieldKind::dense) {
    out.layout = Layout::dense;
    out.indptr = Array();
  } else {
    out.layout = sparse ? Layout::csr : Layout::ragged;
    store_pointers(starts, index_dtype, out.indptr);
  }
  out.shape.resize(schema.sample_shape.size() + 1);
  out.shape[0] = std::ssize(samples);
  std::ranges::copy(schema.sample_shape, out.shape.begin() + 1);
}

std::int64_t count_values(SampleRefs samples, const FieldSchema& schema, SampleNumbers numbers) {
  return Locations(samples, numbers, false).count_units() * values_per_unit(schema);
}

}  // namespace spmap::detail
