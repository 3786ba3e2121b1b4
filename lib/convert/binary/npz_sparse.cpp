// The sparse tensors in .npz files, in each layout of SciPy and of pydata sparse. Their arrays are
// read side by side, a batch at a time, and every pointer and index is checked.

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "convert/binary/npz.hpp"
#include "core/fail.hpp"
#include "core/values.hpp"

namespace spmap::detail {
namespace {

constexpr std::string_view kDataKey = "data";

Shape read_declared_shape(const SparseMembers& members) {
  if (!members.has("shape")) return {kAnySize, kAnySize};
  Shape shape = members.read_short_list("shape");
  if (!shape.empty() && std::ranges::min(shape) >= 0) return shape;
  fail(ErrorCode::format, members.archive.place_of(members.prefix + "shape"),
       "needs one or more sizes, none of them negative");
}

std::string read_format_name(const SparseMembers& members) {
  std::string format = members.open("format", 0).read_strings(1).front();
  for (const std::string_view known : {"csr", "csc", "bsr", "coo", "dia", "gcxs"}) {
    if (format == known) return format;
  }
  fail(ErrorCode::format, members.archive.place(),
       "the sparse format {} is none of csr, csc, bsr, coo, dia and gcxs", in_quotes(format));
}

/// For arrays saved one by one, and for older versions of pydata sparse.
std::string infer_format(const SparseMembers& members, ImportSink& sink) {
  if (!members.has("indptr")) return members.has("offsets") ? "dia" : "coo";
  const std::int64_t lines = members.archive.header(members.prefix + "indptr").items - 1;
  if (members.has("compressed_axes")) return "gcxs";
  if (members.archive.header(members.prefix + "data").shape.size() == 3) return "bsr";
  const bool by_column =
      members.shape.size() == 2 && lines != members.shape[0] && lines == members.shape[1];
  std::string format = by_column ? "csc" : "csr";
  sink.note_assumed(fmt::format("the matrix is {}, since no member names its format", format));
  return format;
}

void require_zero_fill(const SparseMembers& members) {
  if (!members.has("fill_value")) return;
  NpyArray fill = members.open("fill_value", 0);
  const Tensor value = Tensor::dense({1, 1}, fill.read(1));
  if (to_format(value, {.layout = Layout::csr}).values.empty()) return;
  fail(ErrorCode::format, fill.place(),
       "is not 0, and a sparse field is 0 wherever it has no entry");
}

/// An error unless `index`, which is item `item` of `array`, lies on an axis of `size`.
void check_member_index(const NpyArray& array, std::int64_t item, std::int64_t index,
                        std::int64_t size) {
  if (index >= 0 && index < (size == kAnySize ? std::numeric_limits<std::int64_t>::max() : size)) {
    return;
  }
  fail(ErrorCode::format, array.place(), "entry {}: the index {} is out of range{}", item, index,
       size == kAnySize ? "" : fmt::format(" for a size of {}", size));
}

void check_one_per_value(const NpyArray& array, const NpyArray& data) {
  if (array.header().shape[0] == data.header().shape[0]) return;
  fail(ErrorCode::format, array.place(), "has {} entries, but the data has {}",
       array.header().shape[0], data.header().shape[0]);
}

// The formats with pointers and indices: csr, csc, bsr, and pydata sparse's gcxs.

constexpr std::int64_t kPointersAtOnce = 16384;

/// Reads and checks the pointers. A line is a row of csr, or a column of csc.
class LinePointers {
 public:
  LinePointers(NpyArray pointers, std::int64_t lines, std::int64_t entries)
      : array_(std::move(pointers)), lines_(lines), entries_(entries) {
    if (array_.header().items - 1 != lines) {
      fail(ErrorCode::format, array_.place(),
           "has {} pointers, but the shape calls for one more than {}", array_.header().items,
           lines);
    }
    const std::int64_t first = array_.read_integers(1).front();
    if (first != 0) fail(ErrorCode::format, array_.place(), "starts at {}, not 0", first);
    load();
  }

  bool done() const noexcept { return line_ == lines_; }
  std::int64_t line() const noexcept { return line_; }
  /// Where the entries of line() end.
  std::int64_t end() const noexcept { return ends_[next_]; }
  void advance() {
    ++line_;
    if (++next_ == ends_.size()) load();
  }

  /// The line that holds `entry`; entries are asked for in order.
  std::int64_t line_of(std::int64_t entry) {
    while (end() <= entry) advance();
    return line_;
  }
  void check_rest() {
    while (!done()) advance();
  }

 private:
  void load() {
    ends_ = array_.read_integers(std::min(array_.remaining(), kPointersAtOnce));
    next_ = 0;
    for (std::size_t i = 0; i < ends_.size(); ++i) {
      if (ends_[i] < last_end_ || ends_[i] > entries_) {
        fail(ErrorCode::format, array_.place(), "pointer {} is {}, but must be from {} to {}",
             line_ + i + 1, ends_[i], last_end_, entries_);
      }
      last_end_ = ends_[i];
    }
    if (array_.remaining() > 0 || last_end_ == entries_) return;
    fail(ErrorCode::format, array_.place(), "ends at {}, but there are {} entries", last_end_,
         entries_);
  }

  NpyArray array_;
  std::int64_t lines_;
  std::int64_t entries_;
  std::int64_t line_ = 0;
  std::vector<std::int64_t> ends_;
  std::size_t next_ = 0;
  std::int64_t last_end_ = 0;
};

/// Some axes of a shape, numbered together in row-major order.
struct AxisGroup {
  const Shape& shape;
  std::vector<std::int64_t> axes;

  std::int64_t size(const ErrorPlace& place) const {
    std::int64_t size = 1;
    for (const std::int64_t axis : axes) {
      if (!__builtin_mul_overflow(size, shape[axis], &size)) continue;
      fail(ErrorCode::format, place, "the shape {} is too large", shape_text(shape));
    }
    return size;
  }

  void spread(std::int64_t number, std::int64_t* coordinates) const {
    for (std::size_t i = axes.size() - 1; i > 0; --i) {
      coordinates[axes[i]] = number % shape[axes[i]];
      number /= shape[axes[i]];
    }
    coordinates[axes[0]] = number;
  }
};

/// The axes that number the lines, and those that the indices number.
std::pair<AxisGroup, AxisGroup> split_axes(const SparseMembers& members, const Shape& shape) {
  AxisGroup major{shape, {members.format == "csc" ? 1 : 0}};
  if (members.format == "gcxs") major.axes = members.read_short_list("compressed_axes");
  AxisGroup minor{shape, std::vector<std::int64_t>(shape.size())};
  std::iota(minor.axes.begin(), minor.axes.end(), 0);
  for (const std::int64_t axis : major.axes) std::erase(minor.axes, axis);
  if (major.axes.empty() || minor.axes.empty() ||
      major.axes.size() + minor.axes.size() != shape.size() ||
      (members.format != "gcxs" && shape.size() != 2)) {
    fail(ErrorCode::format, members.archive.place(), "the shape {} does not suit its {} arrays",
         shape_text(members.shape), members.format);
  }
  return {major, minor};
}

/// The next `count` indices, checked against `size`. `extent` grows to hold them.
Array read_checked_indices(NpyArray& array, std::int64_t count, std::int64_t size,
                           std::int64_t& extent) {
  const std::int64_t first = array.position();
  Array indices = array.read_indices(count);
  visit_index_dtype(indices.dtype(), [&]<class Index>(Index) {
    const std::span<const Index> all = indices.as<Index>();
    if (all.empty()) return;
    Index least = all[0];
    Index most = all[0];
    for (const Index index : all) {
      least = std::min(least, index);
      most = std::max(most, index);
    }
    if (least < 0 || most >= size) {
      for (std::int64_t i = 0; i < count; ++i) check_member_index(array, first + i, all[i], size);
    }
    extent = std::max(extent, std::int64_t{most} + 1);
  });
  return indices;
}

struct CompressedArrays {
  LinePointers pointers;
  NpyArray indices;
  NpyArray data;
  /// Of the axis that the indices number.
  std::int64_t size;

  Array read_wide_indices(std::int64_t count) {
    std::int64_t extent = 0;
    return cast(read_checked_indices(indices, count, size, extent), DType::int64);
  }
};

CompressedArrays open_compressed(const SparseMembers& members, NpyArray data, std::int64_t lines,
                                 std::int64_t size) {
  NpyArray indices = members.open("indices", 1);
  check_one_per_value(indices, data);
  LinePointers pointers(members.open("indptr", 1), lines, indices.header().items);
  return {std::move(pointers), std::move(indices), std::move(data), size};
}

void import_csr_rows(CompressedArrays& arrays, Shape shape, ArraySink& sink) {
  const std::size_t entry_bytes = sizeof(std::int64_t) + arrays.data.header().item_bytes;
  const std::int64_t most_rows = sink.batch_samples(2 * sizeof(std::int64_t));
  const std::int64_t most_entries = sink.batch_entries();
  const ErrorPlace file{.file = sink.job().input.name()};
  LinePointers& pointers = arrays.pointers;
  while (!pointers.done()) {
    const std::int64_t first = arrays.data.position();
    require_in_memory(sink.job().options, pointers.end() - first, entry_bytes, file,
                      fmt::format("row {}", pointers.line()));
    std::vector<std::int64_t> indptr{0};
    do {
      indptr.push_back(pointers.end() - first);
      pointers.advance();
    } while (!pointers.done() && std::ssize(indptr) <= most_rows &&
             pointers.end() - first <= most_entries);

    const std::int64_t entries = indptr.back();
    std::int64_t extent = 0;
    const Array indices = read_checked_indices(arrays.indices, entries, arrays.size, extent);
    shape[0] = std::ssize(indptr) - 1;
    if (arrays.size == kAnySize) shape[1] = extent;
    sink.extend(Tensor::csr(shape, std::move(indptr), indices, arrays.data.read(entries)));
  }
}

void import_line_entries(CompressedArrays& arrays, const AxisGroup& major, const AxisGroup& minor,
                         ArraySink& sink) {
  const std::size_t rank = major.shape.size();
  std::vector<std::int64_t> coordinates;
  while (arrays.data.remaining() > 0) {
    const std::int64_t count = std::min(arrays.data.remaining(), sink.batch_entries());
    const Array indices = arrays.read_wide_indices(count);
    coordinates.resize(count * rank);
    std::int64_t entry = arrays.data.position();
    std::int64_t* out = coordinates.data();
    for (const std::int64_t index : indices.as<std::int64_t>()) {
      major.spread(arrays.pointers.line_of(entry++), out);
      minor.spread(index, out);
      out += rank;
    }
    sink.add_entries(coordinates, arrays.data.read(count));
  }
  arrays.pointers.check_rest();
}

void import_blocks(CompressedArrays& arrays, ArraySink& sink) {
  const std::int64_t height = arrays.data.header().shape[1];
  const std::int64_t width = arrays.data.header().shape[2];
  const std::int64_t most_blocks = items_within(sink.batch_entries(), height * width);
  std::vector<std::int64_t> coordinates;
  while (arrays.indices.remaining() > 0) {
    std::int64_t block = arrays.indices.position();
    const Array indices =
        arrays.read_wide_indices(std::min(arrays.indices.remaining(), most_blocks));
    const Array values = arrays.data.read(std::ssize(indices) * height * width);
    coordinates.clear();
    for (const std::int64_t index : indices.as<std::int64_t>()) {
      const std::int64_t top = arrays.pointers.line_of(block++) * height;
      for (std::int64_t place = 0; place < height * width; ++place) {
        coordinates.push_back(top + place / width);
        coordinates.push_back(index * width + place % width);
      }
    }
    sink.add_entries(coordinates, values);
  }
  arrays.pointers.check_rest();
}

void import_compressed_members(const SparseMembers& members, ArraySink& sink) {
  Shape shape = members.shape;
  if (shape.size() == 1) shape.insert(shape.begin(), 1);
  const auto [major, minor] = split_axes(members, shape);
  const ErrorPlace& place = members.archive.place();
  CompressedArrays arrays =
      open_compressed(members, members.open("data", 1), major.size(place), minor.size(place));
  const bool by_row = major.axes == std::vector<std::int64_t>{0};
  sink.begin(members.plan(arrays.data, !by_row));
  if (by_row) {
    import_csr_rows(arrays, shape, sink);
  } else {
    import_line_entries(arrays, major, minor, sink);
  }
}

void import_bsr_members(const SparseMembers& members, ArraySink& sink) {
  NpyArray data = members.open("data", 3);
  const std::int64_t height = data.header().shape[1];
  const std::int64_t width = data.header().shape[2];
  const Shape& shape = members.shape;
  if (shape.size() != 2 || height * width == 0 || shape[0] % height != 0 || shape[1] % width != 0) {
    fail(ErrorCode::format, data.place(), "blocks of {} x {} do not tile the shape {}", height,
         width, shape_text(shape));
  }
  require_in_memory(sink.job().options, height * width,
                    size_of(data.dtype()) + 2 * sizeof(std::int64_t), data.place(), "one block");
  data.use_c_order(sink.job().input.target());
  CompressedArrays arrays =
      open_compressed(members, std::move(data), shape[0] / height, shape[1] / width);
  sink.begin(members.plan(arrays.data, true));
  import_blocks(arrays, sink);
}

// The formats without pointers: coo and dia.

/// Arrays whose rows, side by side, are the entries' coordinates.
std::vector<NpyArray> open_coordinates(const SparseMembers& members, const Input& input) {
  std::vector<NpyArray> arrays;
  if (members.has("coords")) {
    arrays.push_back(members.open("coords", 2));
    arrays.back().transpose();
  } else if (members.has("compressed_axes")) {
    arrays.push_back(members.open("indices", 1));
  } else {
    // SciPy gives a tensor of rank 1 a row of zeros.
    if (members.shape.size() > 1) arrays.push_back(members.open("row", 1));
    members.archive.mark_used(members.prefix + "row");
    arrays.push_back(members.open("col", 1));
  }
  const Shape& last = arrays.back().header().shape;
  const std::size_t axes = last.size() == 2 ? last[1] : arrays.size();
  if (axes != members.shape.size()) {
    fail(ErrorCode::format, members.archive.place(),
         "has coordinates for {} axes, but the shape is {}", axes, shape_text(members.shape));
  }
  arrays.back().use_c_order(input.target());
  return arrays;
}

/// The next `count` entries' coordinates, after a 0 if `shape` has no sample axis.
std::vector<std::int64_t> read_coordinates(std::vector<NpyArray>& arrays, const Shape& shape,
                                           std::int64_t count) {
  const std::size_t rank = std::max<std::size_t>(shape.size(), 2);
  const std::size_t lead = rank - shape.size();
  std::vector<std::int64_t> coordinates(count * rank);
  std::size_t first_axis = 0;
  for (NpyArray& array : arrays) {
    const std::int64_t axes = array.header().row_items();
    const std::int64_t first_entry = array.position() / axes;
    const Array indices = cast(array.read_indices(count * axes), DType::int64);
    const std::int64_t* index = indices.as<std::int64_t>().data();
    for (std::int64_t entry = 0; entry < count; ++entry) {
      for (std::size_t axis = first_axis; axis < first_axis + axes; ++axis, ++index) {
        check_member_index(array, first_entry + entry, *index, shape[axis]);
        coordinates[entry * rank + lead + axis] = *index;
      }
    }
    first_axis += axes;
  }
  return coordinates;
}

void import_coo_members(const SparseMembers& members, ArraySink& sink) {
  NpyArray data = members.open("data", 1);
  std::vector<NpyArray> arrays = open_coordinates(members, sink.job().input);
  for (const NpyArray& array : arrays) check_one_per_value(array, data);
  sink.begin(members.plan(data, true));
  while (data.remaining() > 0) {
    const std::int64_t count = std::min(data.remaining(), sink.batch_entries());
    const Array coordinates = read_coordinates(arrays, members.shape, count);
    sink.add_entries(coordinates, data.read(count));
  }
}

// Item [k, j] of the data lies in column j of diagonal k. Items outside the matrix are padding, and
// zeros are no entries, as in SciPy's conversions.
void import_dia_members(const SparseMembers& members, ArraySink& sink) {
  NpyArray data = members.open("data", 2);
  NpyArray offset_array = members.open("offsets", 1);
  check_one_per_value(offset_array, data);
  const Shape& shape = members.shape;
  if (shape.size() != 2) {
    fail(ErrorCode::format, members.archive.place(), "the shape {} does not suit its dia arrays",
         shape_text(shape));
  }
  require_in_memory(sink.job().options, offset_array.remaining(), 2 * sizeof(std::int64_t),
                    offset_array.place(), "the list");
  const std::vector<std::int64_t> offsets = offset_array.read_integers(offset_array.remaining());

  sink.begin(members.plan(data, true));
  EntryBuffer inside;
  while (data.remaining() > 0) {
    const Tensor items = read_nonzeros(data, std::min(data.remaining(), sink.batch_entries()));
    const auto places = items.indices.as<std::int64_t>();
    for (std::size_t item = 0; item < items.values.size(); ++item) {
      const std::int64_t offset = offsets[places[2 * item]];
      const std::int64_t column = places[2 * item + 1];
      if (column < shape[1] && offset <= column && offset > column - shape[0]) {
        inside.add(column - offset, column, items.values, item);
      }
    }
    inside.flush(sink.job().sink);
  }
}

}  // namespace

NpyArray SparseMembers::open(const char* name, std::size_t rank) const {
  NpyArray array = archive.open(prefix + name);
  const NpyHeader& header = array.header();
  if (header.kind == NpyKind::pickled) array.dtype();  // Refuses it, with advice.
  if (rank == 0 ? header.items == 1 : header.shape.size() == rank) return array;
  fail(ErrorCode::format, array.place(), "has the shape {}, but should have rank {}",
       shape_text(header.shape), rank);
}

std::vector<std::int64_t> SparseMembers::read_short_list(const char* name) const {
  NpyArray array = archive.open(prefix + name);
  if (array.header().items > static_cast<std::int64_t>(kMaxRank)) {
    fail(ErrorCode::format, array.place(), "lists {} axes, but a tensor has 1 to {}",
         array.header().items, kMaxRank);
  }
  return array.read_integers(array.header().items);
}

ImportPlan SparseMembers::plan(const NpyArray& data, bool unordered) const {
  ImportPlan plan = plan_for_tensor(shape, data.dtype(), archive.place());
  plan.unordered = unordered;
  return plan;
}

std::vector<std::string> sparse_prefixes(const NpzArchive& archive) {
  std::vector<std::string> prefixes;
  for (const std::string& key : archive.keys()) {
    if (!key.ends_with(kDataKey)) continue;
    const std::string prefix = key.substr(0, key.size() - kDataKey.size());
    const auto has = [&](const char* name) { return archive.contains(prefix + name); };
    if (has("indptr") || (has("row") && has("col")) ||
        (has("shape") && (has("coords") || has("offsets") || has("format")))) {
      prefixes.push_back(prefix);
    }
  }
  return prefixes;
}

SparseMembers describe_sparse(NpzArchive& archive, const std::string& prefix, ImportSink& sink) {
  SparseMembers members{archive, prefix};
  members.shape = read_declared_shape(members);
  members.format = members.has("format") ? read_format_name(members) : infer_format(members, sink);
  // With one axis nothing is compressed, and the indices are coordinates.
  if (members.format == "gcxs" && members.shape.size() == 1) members.format = "coo";
  require_zero_fill(members);
  for (const char* name : {"_is_array", "compressed_axes", "indptr"}) {
    archive.mark_used(prefix + name);
  }
  if (members.has("shape")) return members;

  if (members.format == "csr") {
    members.shape[0] = std::max<std::int64_t>(archive.header(prefix + "indptr").items - 1, 0);
  } else if (members.format != "coo") {
    fail(ErrorCode::format, archive.place(), "has no member {}, which {} needs",
         in_quotes(prefix + "shape"), members.format);
  }
  sink.note_assumed("the matrix ends at its largest indices, since no member gives its shape");
  return members;
}

void import_sparse_members(const SparseMembers& members, ArraySink& sink) {
  if (members.format == "coo") {
    import_coo_members(members, sink);
  } else if (members.format == "dia") {
    import_dia_members(members, sink);
  } else if (members.format == "bsr") {
    import_bsr_members(members, sink);
  } else {
    import_compressed_members(members, sink);
  }
  sink.finish();
}

}  // namespace spmap::detail
