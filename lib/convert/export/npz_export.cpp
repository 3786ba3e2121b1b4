// Exports .npz: what scipy.sparse.save_npz writes, and beside it an array for each field that NumPy
// can hold. The size of each array is known beforehand, so one scan fills all those of the tensor.

#include <utf8cpp/utf8.h>

#include <algorithm>
#include <functional>
#include <limits>
#include <optional>
#include <utility>

#include "convert/binary/npy.hpp"
#include "convert/binary/npz.hpp"
#include "convert/binary/zip.hpp"
#include "convert/export/export.hpp"
#include "core/fail.hpp"

namespace spmap::detail {
namespace {

/// NumPy pads every string to the longest, which suits names and not documents.
constexpr std::size_t kMaxNpzTextBytes = 1024;
constexpr std::size_t kMaxNpzKeyBytes = 255;
constexpr std::size_t kCharactersAtOnce = std::size_t{1} << 16;
constexpr std::string_view kReservedNpzKeys[] = {
    "_is_array", "col",        "column_names", "compressed_axes", "coords",
    "data",      "fill_value", "format",       "indices",         "indptr",
    "row",       "shape",      "y_names"};

DType choose_npz_index_dtype(const ExportJob& job, const ExportSource& source,
                             std::int64_t entries) {
  const std::int64_t largest = std::max(std::ranges::max(source.shape()), entries);
  const bool fits = largest <= std::numeric_limits<std::int32_t>::max();
  if (!fits && job.options.index_dtype == DType::int32) {
    fail(ErrorCode::wrong_type, {.file = job.file.name()},
         "int32 indices cannot hold the shape {} with {} entries", shape_text(source.shape()),
         entries);
  }
  return job.options.index_dtype.value_or(fits ? DType::int32 : DType::int64);
}

/// An array of an .npz file, whose items are written a part at a time.
class NpzMember {
 public:
  /// `header` is from npy_header_bytes(), and `size_bytes` is what the items take.
  NpzMember(ZipWriter& zip, const std::string& key, std::string_view header,
            std::uint64_t size_bytes)
      : zip_(zip), number_(zip.add(key + ".npy", header.size() + size_bytes)) {
    write(std::as_bytes(std::span(header)));
  }

  void write(std::span<const std::byte> bytes) const { zip_.write(number_, bytes); }
  void write(const Array& items) const { write(std::span(items.data(), items.size_bytes())); }

 private:
  ZipWriter& zip_;
  std::size_t number_;
};

NpzMember add_array(ZipWriter& zip, const std::string& key, DType dtype, const Shape& shape,
                    bool fortran_order = false) {
  std::uint64_t size_bytes = size_of(dtype);
  for (const std::int64_t size : shape) size_bytes *= size;
  return {zip, key, npy_header_bytes(dtype, shape, fortran_order), size_bytes};
}

/// The coordinates of each entry in turn.
std::vector<std::int64_t> coordinates_of(const Tensor& rows, std::int64_t first_sample,
                                         const ExportSource& source) {
  const Array wide_indptr = cast(rows.indptr, DType::int64);
  const Array wide_indices = cast(rows.indices, DType::int64);
  const auto indptr = wide_indptr.as<std::int64_t>();
  const auto indices = wide_indices.as<std::int64_t>();
  const std::size_t rank = source.shape().size();
  std::vector<std::int64_t> coordinates(indices.size() * rank);
  for (std::int64_t row = 0; row < rows.samples(); ++row) {
    for (std::int64_t entry = indptr[row]; entry < indptr[row + 1]; ++entry) {
      source.spread(first_sample + row, indices[entry], &coordinates[entry * rank]);
    }
  }
  return coordinates;
}

/// Where each row ends, in a matrix that has `start` entries before these rows.
std::vector<std::int64_t> row_ends(const Array& indptr, std::int64_t start) {
  const Array wide = cast(indptr, DType::int64);
  const auto pointers = wide.as<std::int64_t>();
  std::vector<std::int64_t> ends(pointers.begin() + 1, pointers.end());
  for (std::int64_t& end : ends) end += start;
  return ends;
}

DType widened(const ExportJob& job, const Field& field, std::string_view lacking_library) {
  job.summary.assumed.push_back(fmt::format("{} is float32, since {} has no {}",
                                            in_quotes(field.name()), lacking_library,
                                            name_of(field.dtype())));
  return DType::float32;
}

void write_sparse_tensor(ZipWriter& zip, const ExportJob& job, const ExportSource& source) {
  const Shape& shape = source.shape();
  const std::int64_t entries = source.count_entries();
  const DType index_dtype = choose_npz_index_dtype(job, source, entries);
  DType dtype = source.field().dtype();
  if (dtype == DType::float16 || dtype == DType::bfloat16) {
    dtype = widened(job, source.field(), "SciPy");
  }

  // A matrix is csr, and any other tensor coo. In Fortran order an entry's coordinates lie
  // together.
  const bool is_matrix = shape.size() == 2;
  const NpzMember indices =
      is_matrix ? add_array(zip, "indices", index_dtype, {entries})
                : add_array(zip, "coords", index_dtype, {std::ssize(shape), entries}, true);
  std::optional<NpzMember> indptr;
  if (is_matrix) {
    indptr.emplace(add_array(zip, "indptr", index_dtype, {shape[0] + 1}));
    indptr->write(cast(Shape{0}, index_dtype));
  }
  const std::string_view format = is_matrix ? "csr" : "coo";
  NpzMember(zip, "format", npy_header_bytes("|S3", {}), format.size())
      .write(std::as_bytes(std::span(format)));
  add_array(zip, "_is_array", DType::boolean, {}).write(std::vector<std::uint8_t>{1});
  add_array(zip, "shape", DType::int64, {std::ssize(shape)}).write(shape);
  const NpzMember data = add_array(zip, "data", dtype, {entries});

  std::int64_t written = 0;
  source.scan({}, [&](std::int64_t first_sample, const Batch& chunk) {
    Tensor rows = source.rows_of(chunk);
    if (!is_matrix) rows.indices = coordinates_of(rows, first_sample, source);
    rows.indices = cast(rows.indices, index_dtype);
    rows.values = cast(rows.values, dtype);
    return [&, rows = std::move(rows)] {
      indices.write(rows.indices);
      if (indptr) indptr->write(cast(row_ends(rows.indptr, written), index_dtype));
      data.write(rows.values);
      written += std::ssize(rows.values);
    };
  });
}

/// `for_each(visit)` passes on each string. False if NumPy cannot hold them.
template <class ForEach>
bool write_strings(ZipWriter& zip, const std::string& key, std::int64_t count, ForEach for_each) {
  std::size_t longest = 1;
  bool would_change = false;  // NumPy takes zeros at the end for padding.
  for_each([&](std::string_view text) {
    longest = std::max(longest, text.size());
    would_change = would_change || text.ends_with('\0') || !is_utf8(text);
  });
  if (longest > kMaxNpzTextBytes || would_change) return false;

  const NpzMember member(zip, key, npy_header_bytes(fmt::format("<U{}", longest), {count}),
                         count * longest * sizeof(char32_t));
  std::u32string items;
  const auto flush = [&] {
    member.write(std::as_bytes(std::span(items)));
    items.clear();
  };
  for_each([&](std::string_view text) {
    items.append(longest, U'\0');
    utf8::unchecked::utf8to32(text.begin(), text.end(), &items[items.size() - longest]);
    if (items.size() >= kCharactersAtOnce) flush();
  });
  flush();
  return true;
}

/// Calls `visit` with each chunk of `field`, in order and on this thread.
void for_each_chunk(const ExportJob& job, const Field& field,
                    const std::function<void(const Tensor&)>& visit) {
  scan_fields(job, {field.name()}, [&](std::int64_t /*first_sample*/, const Batch& chunk) {
    return [&] { visit(chunk.fields.front().second); };
  });
}

/// Whether unpacking a member of this name could write outside the folder, on any system.
bool leads_out_of_archive(std::string name) {
  std::ranges::replace(name, '\\', '/');
  return name.starts_with('/') || ('/' + name).find("/../") != std::string::npos ||
         (name.size() > 2 && name.compare(1, 2, ":/") == 0);
}

/// Writes a field of the job's data. False if it has no place in the file.
bool write_other_field(ZipWriter& zip, const ExportJob& job, const Field& field,
                       const std::string& key) {
  if (std::ranges::count(kReservedNpzKeys, key) > 0 || is_annotation_key(field.name()) ||
      key.size() > kMaxNpzKeyBytes || key.find('\0') != std::string::npos ||
      leads_out_of_archive(key + '/')) {
    return false;
  }
  if (field.schema().content == Content::utf8) {
    return write_strings(zip, key, job.data.size(), [&](const auto& visit) {
      for_each_chunk(job, field, [&](const Tensor& strings) {
        for (std::int64_t row = 0; row < strings.samples(); ++row) visit(strings.string_at(row));
      });
    });
  }
  if (field.kind() != FieldKind::dense) return false;
  const DType dtype =
      field.dtype() == DType::bfloat16 ? widened(job, field, "NumPy") : field.dtype();
  const NpzMember member = add_array(zip, key, dtype, field.shape());
  for_each_chunk(job, field, [&](const Tensor& chunk) { member.write(cast(chunk.values, dtype)); });
  return true;
}

/// Writes the names and the column data of `field`, under keys that start with `prefix`.
// NOLINTNEXTLINE(misc-no-recursion): an entry of column data may have names of its own.
void write_annotations(ZipWriter& zip, const ExportJob& job, const Field& field,
                       const std::string& prefix) {
  const auto write_names = [&](const std::string& key, std::string_view what,
                               const std::vector<std::string>& names) {
    const auto for_each = [&](const auto& visit) { std::ranges::for_each(names, visit); };
    if (!names.empty() && !write_strings(zip, key, std::ssize(names), for_each)) {
      note_lacking(job, what, field.name());
    }
  };
  std::vector<std::string> columns = field.column_names();
  // An import knows them by their number, and an append may have added columns without names.
  if (!columns.empty()) columns.resize(static_cast<std::size_t>(field.schema().sample_shape[0]));
  write_names(prefix + kNpzColumnNames, "column names", columns);
  // Other programs know y_names. Alone, it makes an import give int32 with one label for a sample.
  const bool is_label = prefix == std::string(kLabelField) + '/';
  if (is_label) write_names("y_names", "category names", field.category_names());
  if (!is_label || field.dtype() != DType::int32 || field.shape().size() != 1) {
    write_names(prefix + kNpzCategoryNames, "category names", field.category_names());
  }

  const Dataset column_data = field.column_data();
  const ExportJob of_columns{column_data, {}, job.options, job.file, job.summary};
  for (const Field& entry : column_data.fields()) {
    const std::string key = prefix + kNpzColumnData + entry.name();
    if (write_other_field(zip, of_columns, entry, key)) {
      write_annotations(zip, job, entry, key + '/');
    } else {
      note_lacking(job, "column data " + in_quotes(entry.name()), field.name());
    }
  }
}

}  // namespace

void export_npz(const ExportJob& job) {
  const ExportSource source(job);
  ZipWriter zip(job.file);
  write_sparse_tensor(zip, job, source);
  write_annotations(zip, job, source.field(), "");
  Exported exported{.notes_annotations = true};
  for (const Field& field : job.data.fields()) {
    if (field.name() == job.tensor || !write_other_field(zip, job, field, field.name())) continue;
    exported.fields.push_back(field);
    write_annotations(zip, job, field, field.name() + '/');
  }
  zip.finish();
  note_not_exported(job, exported);
}

}  // namespace spmap::detail
