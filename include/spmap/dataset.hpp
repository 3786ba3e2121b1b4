#pragma once

/// \file
/// Opening stored data, reading its samples, and views of its fields and samples.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "spmap/schema.hpp"
#include "spmap/store.hpp"
#include "spmap/tensor.hpp"

namespace spmap {

namespace detail {
struct View;
struct ViewAccess;

struct InternalConcatenateOptions {
  /// By field, the names with which its aligned categories begin. Those of an earlier result keep
  /// the codes as they were, though an append has since given a part more categories.
  std::map<std::string, std::vector<std::string>> category_names{};
};
}  // namespace detail

/// Sample numbers, from 0, in any order and with repeats.
using Rows = std::span<const std::int64_t>;

/// How files are read.
enum class Io : std::uint8_t {
  /// Map the files. An I/O error or a truncated file then ends the process with SIGBUS.
  mmap,
  /// Read with system calls, as suits network file systems: an I/O error or a truncated file is an
  /// Error, not a signal.
  pread,
  /// Read many ranges at once, past the page cache, as suits data larger than RAM. Errors are as
  /// with `pread`, to which it falls back where the system refuses io_uring or `O_DIRECT`.
  direct,
  /// Map the files, but let a Loader read as with `direct` if its data exceeds the available
  /// memory.
  automatic,
};

/// Options of open() and restore().
struct OpenOptions {
  /// Check the checksum of each 4 KiB piece when it is first read. The ranges of pointers and
  /// indices are checked either way.
  bool verify = true;
  /// How the files are read.
  Io io = Io::automatic;
  /// If not empty, open the content that had this Dataset::digest(), or throw ErrorCode::corrupt. A
  /// dataset that has only been appended to since then opens as it was.
  std::string digest{};
  /// Map a private copy-on-write image, so that what Field::load() returns is writable and changes
  /// never reach the file. It is read-only if the system refuses. Changed samples fail their
  /// checksums.
  bool copy_on_write = false;
  /// Open files that have bytes after their end, to salvage them. Dataset::check() reports those.
  bool allow_trailing_bytes = false;
  /// With a store, the paths that are URLs are read from it. Their bytes are always verified and
  /// never mapped, whatever `verify` and `io` say.
  RemoteOptions remote{};
};

/// What Field::select_columns() does with a name that no column has.
enum class Missing : std::uint8_t {
  error,  ///< The name is refused.
  zero,   ///< The column holds zeros.
};
/// The norm of a sample, for Field::normalize().
enum class Norm : std::uint8_t {
  l1,  ///< The sum of the magnitudes.
  l2,  ///< The square root of the sum of the squares.
};

/// What Field::column_stats() returns. Each array has one item for each column.
struct ColumnStats {
  Array count;     ///< The number of stored entries, as int64.
  Array sum;       ///< The sum, as float64.
  Array mean;      ///< The mean with the zeros, as float64.
  Array variance;  ///< With the zeros, divided by the number of samples; float64.
};

/// What Field::sample_stats() returns. Each array has one item for each sample.
struct SampleStats {
  Array count;  ///< The number of stored entries, as int64.
  Array sum;    ///< The sum, as float64.
};

class Dataset;

/// One field of a Dataset, or a view of one. It keeps the data open, is cheap to copy, and is safe
/// to use from any thread and after fork.
///
/// The columns of a field are the first axis of a sample. A view copies no sample: its steps work
/// on each sample as it is read, in the order written.
class SPMAP_API Field {
 public:
  /// What all samples of the field have in common.
  const FieldSchema& schema() const noexcept;
  /// The field's name.
  const std::string& name() const noexcept { return schema().name; }
  /// Whether the field is sparse, dense or ragged.
  FieldKind kind() const noexcept { return schema().kind; }
  /// The type of the values; uint8 for strings.
  DType dtype() const noexcept { return schema().dtype; }
  /// The field's shape, which begins with the sample axis if the dataset has one.
  Shape shape() const;
  /// The number of stored values. O(1), except on a view that leaves some out.
  std::int64_t nnz() const;
  /// Encoding::packed if the field is packed in any shard, else Encoding::plain.
  Encoding encoding() const noexcept;
  /// The type of a batch's indptr and indices. A batch of 2^31 entries or more has int64, and so
  /// has every batch of a ragged field.
  DType index_dtype() const noexcept;
  /// The bytes that the field takes in the files.
  std::uint64_t size_bytes() const noexcept;
  /// Whether the first size of a sample was taken from the data, so that appends may grow it.
  bool has_open_width() const noexcept;
  /// The name of each column, read on demand; empty if there are none. Columns that an append added
  /// may lack names.
  std::vector<std::string> column_names() const;
  /// The names that the values 0, 1, 2 and so on stand for, read on demand; empty if there are
  /// none.
  std::vector<std::string> category_names() const;
  /// What is known about the columns, as a dataset with one sample for each column. It has no
  /// fields if nothing is. A column that has no item gets NaN, -1 or an empty one.
  Dataset column_data() const;

  /// Copies the samples `rows` into `out`, in the form that `format` asks for. It reuses the memory
  /// of `out` where nothing else refers to it, so a copy that you keep never changes.
  void gather(Rows rows, Tensor& out, const TensorFormat& format = {}) const;
  /// Copies the samples `rows` into a new tensor, in the form that `format` asks for.
  Tensor gather(Rows rows, const TensorFormat& format = {}) const;

  /// Whether load() and view() return the file's own memory. They do for all of a stored field in
  /// one plain, mapped file.
  bool is_mappable() const noexcept;
  /// The whole field. If is_mappable() it is O(1), copies nothing and, unless `verify` is true,
  /// checks nothing; its indptr and indices may then differ in type. Otherwise it is decoded on all
  /// cores, and verified as gather() does. Without a sample axis it is coo, and verified by
  /// default.
  Tensor load(std::optional<bool> verify = std::nullopt) const;
  /// Samples `first` to `last` (exclusive), verified as gather() does. Indices and values are not
  /// copied if is_mappable().
  Tensor view(std::int64_t first, std::int64_t last) const;
  /// The one sample `row`, verified as gather() does. Indices and values are not copied if
  /// is_mappable().
  Tensor view(std::int64_t row) const;

  /// The sum over the samples of a sparse or dense field, streamed, as coo in the shape of one
  /// sample ([1] for scalars). Integers sum to 64 bits, and 16-bit floats to float32.
  Tensor sum() const;

  /// The statistics of each column of a real field of two axes, which is streamed. `threads` never
  /// changes the result; 0 means the cores allowed to the process.
  ColumnStats column_stats(int threads = 0) const;
  /// The statistics of each sample of a real field of two axes, which is streamed. `threads` never
  /// changes the result; 0 means the cores allowed to the process.
  SampleStats sample_stats(int threads = 0) const;
  /// This field of two axes, which is streamed, times a dense tensor of the shape [columns] or
  /// [columns, k]. Types promote as in NumPy. `threads` never changes the result; 0 means the cores
  /// allowed to the process.
  Tensor multiply(const Tensor& dense, int threads = 0) const;
  /// As multiply(), for the transpose of this field and a dense tensor of the shape [samples] or
  /// [samples, k].
  Tensor multiply_transposed(const Tensor& dense, int threads = 0) const;

  /// A view of the same entries with another shape for each sample; one size may be kAnySize.
  Field reshape(Shape sample_shape) const;
  /// A view of these columns of a sparse or dense field, in any order and with repeats. A negative
  /// number counts from the end. With Missing::zero, a number beyond the last column gives zeros.
  Field select_columns(std::span<const std::int64_t> columns,
                       Missing missing = Missing::error) const;
  /// A view of the columns with these names, in any order and with repeats. A name that several
  /// columns carry is an error.
  Field select_columns(const std::vector<std::string>& names,
                       Missing missing = Missing::error) const;
  /// A view of the `k` entries of each sample with the largest magnitudes; of equal ones, the lower
  /// index is kept. NaN counts as the largest.
  Field top_k(std::int64_t k) const;

  /// A view that scales each sample so that its norm is `total`. Zeros stay zeros. It takes a real
  /// sparse field, and gives float32, or float64 if that was stored.
  Field normalize(Norm norm = Norm::l1, double total = 1) const;
  /// A view of log(1 + value). It takes a real sparse field, and gives float32, or float64 if that
  /// was stored.
  Field log1p() const;
  /// A view that multiplies each column by its factor, which must be finite. It takes a real sparse
  /// field, and gives float32, or float64 if that was stored.
  Field scale(std::span<const double> factors) const;
  /// A view that multiplies every value by `factor`, which must be finite. It takes a real sparse
  /// field, and gives float32, or float64 if that was stored.
  Field scale(double factor) const;

 private:
  friend class Dataset;
  friend struct detail::ViewAccess;
  Field(std::shared_ptr<const detail::View> view, std::size_t position);

  std::shared_ptr<const detail::View> view_;
  std::size_t position_;
};

/// One fault that Dataset::check() found.
struct Damage {
  std::string field;  ///< The damaged field; empty if the fault is not in one field.
  /// The first sample that cannot be read, numbered across shards.
  std::int64_t first_sample = 0;
  /// One past the last sample that cannot be read; `first_sample` if none are lost.
  std::int64_t last_sample = 0;
  std::string message;  ///< Names the file, the field, the samples and the cause.
};

/// What Dataset::check() found.
struct CheckReport {
  /// The faults; empty if the data is intact.
  std::vector<Damage> damage;
  /// Files that a dataset's writers left behind; see clean().
  std::vector<std::string> leftovers;
  /// Shards in a dataset's directory that are neither in its manifest nor known to be left over.
  std::vector<std::string> unlisted_shards;
};

/// One file that holds samples of a Dataset.
struct ShardInfo {
  std::filesystem::path path;    ///< The file's path; empty for a buffer.
  std::int64_t samples = 0;      ///< The number of samples in it.
  std::uint64_t size_bytes = 0;  ///< The file's size.
};

/// Options of Dataset::split(). Give at most one, as the name of a field of categories, integers or
/// strings.
struct SplitOptions {
  /// The samples with each value of this field are divided by the shares, so that all parts have
  /// the same mix of values.
  std::string stratify{};
  /// All samples with one value of this field go to the same part. The shares still count samples.
  std::string groups{};
};

/// The samples of a file, a buffer, several files or a dataset directory, or a view of some of
/// them. A view copies no sample. A Dataset keeps its files open. It is immutable, cheap to copy,
/// and safe to use from any thread and after fork.
class SPMAP_API Dataset {
 public:
  /// The number of samples; 1 without a sample axis.
  std::int64_t size() const noexcept;
  /// False for a lone rank-1 tensor, which can be loaded but has no rows to gather.
  bool has_sample_axis() const noexcept;
  /// All fields, in order.
  std::vector<Field> fields() const;
  /// The schema of each field, in order.
  Schema schema() const;
  /// Whether there is a field of this name.
  bool contains(std::string_view field) const noexcept;
  /// The field of this name. It throws ErrorCode::unknown_field if there is none.
  Field operator[](std::string_view field) const;
  /// The attributes that were stored with the data, as a JSON object.
  const std::string& attributes() const noexcept;
  /// 32 hex digits that identify the files' content. A view has that of its files.
  std::string digest() const;
  /// The version of the file format in which the data is stored.
  std::uint64_t format_version() const noexcept;
  /// The files that hold the samples, in order. It opens none of them.
  std::vector<ShardInfo> shards() const;
  /// Each sample's number in the data that was opened; concatenated parts count on in turn.
  std::vector<std::int64_t> source_samples() const;

  /// Copies the samples `rows` of every field into `out`, reusing its memory as Field::gather()
  /// does.
  void gather(Rows rows, Batch& out) const;
  /// Copies the samples `rows` of every field into a new batch.
  Batch gather(Rows rows) const;

  /// Reads every byte of the files and checks every rule of the format, whatever was verified
  /// before.
  CheckReport check() const;
  /// As check(), but it throws ErrorCode::corrupt if there is damage.
  void verify() const;

  /// A view of the samples `rows`, in that order.
  Dataset subset(Rows rows) const;
  /// A view of the samples `first` to `last` (exclusive).
  Dataset slice(std::int64_t first, std::int64_t last) const;
  /// Disjoint views with these shares of the samples, which sum to 1. With a seed, samples are
  /// dealt at random, and each part keeps them in file order. With `std::nullopt`, they are dealt
  /// in order.
  std::vector<Dataset> split(std::span<const double> shares, std::optional<std::uint64_t> seed = 0,
                             const SplitOptions& options = {}) const;
  /// A view of only these fields, in this order.
  Dataset select(const std::vector<std::string>& fields) const;
  /// A view without these fields.
  Dataset drop(const std::vector<std::string>& fields) const;
  /// A view with these fields added at the end, or in the place of those of the same name. They may
  /// be of any dataset with as many samples, which are matched by position. The attributes, digest
  /// and shards stay those of this dataset.
  Dataset assign(const std::vector<std::pair<std::string, Field>>& fields) const;
  /// A view with a copy of each of these tensors added as a field, or in the place of the field of
  /// the same name. Each must have as many samples as this dataset.
  Dataset assign(const Batch& fields) const;
  /// A view with one field reshaped as by Field::reshape().
  Dataset reshape(std::string_view field, Shape sample_shape) const;

 private:
  friend struct detail::ViewAccess;
  explicit Dataset(std::shared_ptr<const detail::View> view);

  std::shared_ptr<const detail::View> view_;
};

/// Opens a file or a dataset directory without reading any sample. A path that does not exist and
/// holds `*`, `?` or `[` is a glob, whose matches are taken in natural order (part-2 before
/// part-10).
SPMAP_API Dataset open(const std::filesystem::path& path, const OpenOptions& options = {});
/// Opens several files or directories as one dataset.
SPMAP_API Dataset open(const std::vector<std::filesystem::path>& paths,
                       const OpenOptions& options = {});

/// Opens the bytes of a file, such as shared memory, which must not change while in use. They are
/// borrowed, and `owner` is kept alive; bytes that are not 16-byte aligned are copied. Bytes after
/// the file's end are ignored, since shared memory is rounded up to pages.
SPMAP_API Dataset restore(std::span<const std::byte> bytes, const OpenOptions& options = {},
                          std::shared_ptr<const void> owner = nullptr);
/// Opens the bytes of a file, such as serialize() returns, and takes over the vector.
SPMAP_API Dataset restore(std::vector<std::byte>&& bytes, const OpenOptions& options = {});

/// Which columns a join of datasets with different columns has.
enum class Align : std::uint8_t {
  /// Columns are not matched by name, so the parts' fields must agree.
  none,
  /// All columns, in order of first appearance. Python and the command call it "union".
  union_,  // NOLINT(readability-identifier-naming): the word itself is reserved.
  /// The columns that all parts have, in the order of the first.
  intersection,
};

/// Options of concatenate().
struct ConcatenateOptions {
  /// Matches columns and categories by name, and promotes types as NumPy does. A field that a part
  /// lacks is NaN, -1 or empty there.
  Align align = Align::none;
  /// The entry of Field::column_data() that matches the columns, in place of their names.
  std::string align_on{};
  /// If not empty, the name of an added field of categories that tells the part of each sample.
  std::string source_field{};
  /// What `source_field` calls each part. Default: the name of the part's file.
  std::vector<std::string> part_names{};

  /// \private
  detail::InternalConcatenateOptions internal{};
};

/// A view of the samples of each part in turn. The parts' fields must agree, unless they are
/// aligned. The attributes are the first part's, and a column has the data of the first part that
/// gives it any.
SPMAP_API Dataset concatenate(const std::vector<Dataset>& parts,
                              const ConcatenateOptions& options = {});

}  // namespace spmap
