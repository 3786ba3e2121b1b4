#pragma once

// NumPy arrays, as an .npy file or a member of an .npz file holds them: their header, their items,
// and their way into an ImportSink.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "convert/binary/import_support.hpp"
#include "convert/input/input.hpp"
#include "spmap/tensor.hpp"

namespace spmap::detail {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

enum class NpyKind : std::uint8_t { numbers, byte_strings, unicode_strings, pickled, other };

struct NpyHeader {
  /// NumPy's text for the type, such as "<f4".
  std::string descr;
  NpyKind kind = NpyKind::other;
  /// For NpyKind::numbers.
  DType dtype = DType::uint8;
  std::size_t item_bytes = 0;
  bool big_endian = false;
  /// False if both orders are the same for this shape.
  bool fortran_order = false;
  Shape shape;
  /// The product of the sizes. Their bytes fit 63 bits, but the file may not hold that many.
  std::int64_t items = 0;

  bool holds_strings() const noexcept {
    return kind == NpyKind::byte_strings || kind == NpyKind::unicode_strings;
  }
  /// The items under one index of the first axis.
  std::int64_t row_items() const noexcept { return items == 0 ? 0 : items / shape.at(0); }
};

/// The bytes that come before the items. NumPy has no bfloat16.
std::string npy_header_bytes(DType dtype, const Shape& shape, bool fortran_order = false);
std::string npy_header_bytes(std::string_view descr, const Shape& shape,
                             bool fortran_order = false);

/// Reads the items of one NumPy array in their stored order. Reading the last one also checks that
/// the stream ends there, which is when checksums are compared. The caller bounds each `count`.
class NpyArray {
 public:
  explicit NpyArray(InputStream stream);

  const NpyHeader& header() const noexcept { return header_; }
  /// The file, and the member if it is one.
  const ErrorPlace& place() const noexcept { return stream_.place(); }
  std::int64_t position() const noexcept { return position_; }
  std::int64_t remaining() const noexcept { return header_.items - position_; }

  /// An error, which says what to do, unless the items are numbers of a type that spmap has.
  DType dtype() const;
  Array read(std::int64_t count);
  /// Whole numbers as int32 if they are stored so, or else as int64.
  Array read_indices(std::int64_t count);
  std::vector<std::int64_t> read_integers(std::int64_t count);
  /// As UTF-8, without their padding.
  std::vector<std::string> read_strings(std::int64_t count);

  /// Reverses the axes, which costs nothing: C order becomes Fortran order.
  void transpose();
  /// Makes the items come in C order. A Fortran-order array is spilled beside `target` for that,
  /// and one of its rows must fit in memory. Call it before reading.
  void use_c_order(const std::filesystem::path& target);

 private:
  void read_items(std::span<std::byte> into);
  void check_end();

  InputStream stream_;
  NpyHeader header_;
  std::int64_t position_ = 0;
};

/// Passes a tensor to the job's sink, together with NumPy arrays that have a row for each sample.
class ArraySink {
 public:
  explicit ArraySink(const ImportJob& job) : job_(job) {}

  const ImportJob& job() const noexcept { return job_; }

  /// Call these before begin(). Text becomes categories in the label field, and strings elsewhere.
  /// With `category_names`, the array holds their numbers.
  void add_field(const std::string& name, NpyArray array,
                 std::vector<std::string> category_names = {});
  void set_column_names(std::vector<std::string> names) { column_names_ = std::move(names); }
  /// `annotate` is called right after the plan has gone to the job's sink.
  void after_begin(std::function<void()> annotate) { annotators_.push_back(std::move(annotate)); }

  /// `plan` has the tensor alone.
  void begin(ImportPlan plan);
  /// The most samples to pass at once, if the tensor takes `sample_bytes` for each.
  std::int64_t batch_samples(std::int64_t sample_bytes) const;
  /// The most entries to pass at once.
  std::int64_t batch_entries() const;

  void extend(Tensor samples);
  /// For an unordered plan.
  void add_entries(const Array& coordinates, const Array& values);
  void finish();

 private:
  struct Field {
    FieldSchema schema;
    NpyArray array;
    std::vector<std::string> category_names;
  };

  void extend_with_fields(Batch batch, std::int64_t samples);
  Tensor read_samples(Field& field, std::int64_t samples);

  const ImportJob& job_;
  std::vector<Field> fields_;
  std::vector<std::string> column_names_;
  std::vector<std::function<void()>> annotators_;
  std::int64_t field_bytes_ = 0;  // For each sample.
  LabelCodes label_codes_;
  std::int64_t pending_samples_ = 0;
};

/// The entries that are not zero among the next `count` items of `array`, as coo in its shape.
/// An array of rank 1 counts as one row.
Tensor read_nonzeros(NpyArray& array, std::int64_t count);

/// Imports `array` as the tensor.
void import_dense_array(NpyArray array, ArraySink& sink);

}  // namespace spmap::detail
