// The sparse formats with pointers and indices: csr, csc, bsr, and pydata sparse's gcxs.

#include <algorithm>
#include <numeric>
#include <utility>

#include "convert/binary/sparse_members.hpp"
#include "core/fail.hpp"
#include "core/values.hpp"

namespace spmap::detail {
namespace {

constexpr std::int64_t kPointersAtOnce = 16384;

/// Reads and checks the pointers. A line is a row of csr, or a column of csc.
class LinePointers {
 public:
  LinePointers(NpyArray pointers, std::int64_t lines, std::int64_t entries)
      : array_(std::move(pointers)), lines_(lines), entries_(entries) {
    if (array_.header().items - 1 != lines) {
      fail(ErrorCode::format, "{}: has {} pointers, but the shape calls for one more than {}",
           array_.place(), array_.header().items, lines);
    }
    const std::int64_t first = array_.read_integers(1).front();
    if (first != 0) fail(ErrorCode::format, "{}: starts at {}, not 0", array_.place(), first);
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
        fail(ErrorCode::format, "{}: pointer {} is {}, but must be from {} to {}", array_.place(),
             line_ + i + 1, ends_[i], last_end_, entries_);
      }
      last_end_ = ends_[i];
    }
    if (array_.remaining() > 0 || last_end_ == entries_) return;
    fail(ErrorCode::format, "{}: ends at {}, but there are {} entries", array_.place(), last_end_,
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

  std::int64_t size(std::string_view place) const {
    std::int64_t size = 1;
    for (const std::int64_t axis : axes) {
      if (!__builtin_mul_overflow(size, shape[axis], &size)) continue;
      fail(ErrorCode::format, "{}: the shape {} is too large", place, shape_text(shape));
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
    fail(ErrorCode::format, "{}: the shape {} does not suit its {} arrays", members.archive.name(),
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
  LinePointers& pointers = arrays.pointers;
  while (!pointers.done()) {
    const std::int64_t first = arrays.data.position();
    require_in_memory(sink.job().options, pointers.end() - first, entry_bytes,
                      fmt::format("{}: row {}", sink.job().input.name(), pointers.line()));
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

}  // namespace

void import_compressed_members(const SparseMembers& members, ArraySink& sink) {
  Shape shape = members.shape;
  if (shape.size() == 1) shape.insert(shape.begin(), 1);
  const auto [major, minor] = split_axes(members, shape);
  const std::string& place = members.archive.name();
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
    fail(ErrorCode::format, "{}: blocks of {} x {} do not tile the shape {}", data.place(), height,
         width, shape_text(shape));
  }
  require_in_memory(sink.job().options, height * width,
                    size_of(data.dtype()) + 2 * sizeof(std::int64_t), data.place() + ": one block");
  data.use_c_order(sink.job().input.target());
  CompressedArrays arrays =
      open_compressed(members, std::move(data), shape[0] / height, shape[1] / width);
  sink.begin(members.plan(arrays.data, true));
  import_blocks(arrays, sink);
}

}  // namespace spmap::detail
