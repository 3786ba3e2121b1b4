#pragma once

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
}  // namespace detail

/// Sample numbers, from 0, in any order and with repeats.
using Rows = std::span<const std::int64_t>;

enum class Io : std::uint8_t {
  mmap,
  /// For network file systems: an I/O error or a truncated file is an Error, not a signal.
  pread,
  /// For data larger than RAM: many reads at once, past the page cache. Errors are as with pread,
  /// to which it falls back where the system refuses io_uring or O_DIRECT.
  direct,
  /// As mmap, but a Loader reads as with direct if its data exceeds the available memory.
  automatic,
};

struct OpenOptions {
  /// Check each piece's checksum when it is first read. Ranges are checked either way.
  bool verify = true;
  Io io = Io::automatic;
  /// Open the content that had this Dataset::digest(), or fail (corrupt). A dataset that has only
  /// been appended to since then opens as it was.
  std::string digest{};
  /// Map a private copy-on-write image, so that what Field::load() returns is writable and changes
  /// never reach the file. Read-only if the system refuses. Changed samples fail their checksums.
  bool copy_on_write = false;
  /// For salvage: open files that have bytes after their end. Dataset::check() reports those.
  bool allow_trailing_bytes = false;
  /// With a store, the paths that are URLs are read from it. Their bytes are always verified and
  /// never mapped, whatever `verify` and `io` say.
  RemoteOptions remote{};
};

/// What Field::select_columns() does with a name that no column has.
enum class Missing : std::uint8_t { error, zero };
enum class Norm : std::uint8_t { l1, l2 };

/// One item for each column. `count` is int64, and the others are float64.
struct ColumnStats {
  Array count;  ///< Stored entries.
  Array sum;
  Array mean;
  Array variance;  ///< With the zeros, and divided by the number of samples.
};

/// One item for each sample, as in ColumnStats.
struct SampleStats {
  Array count;
  Array sum;
};

class Dataset;

/// One field of a Dataset. It keeps the data open, is cheap to copy, and is safe to use from any
/// thread and after fork.
class SPMAP_API Field {
 public:
  const FieldSchema& schema() const noexcept;
  const std::string& name() const noexcept { return schema().name; }
  FieldKind kind() const noexcept { return schema().kind; }
  DType dtype() const noexcept { return schema().dtype; }
  /// With the sample axis, if the dataset has one.
  Shape shape() const;
  /// The number of stored values. O(1), except on a view that leaves some out.
  std::int64_t nnz() const;
  /// Packed if it is so in any shard.
  Encoding encoding() const noexcept;
  /// The type of a batch's indptr and indices. A batch of 2^31 entries or more has int64, and so
  /// has every batch of a ragged field.
  DType index_dtype() const noexcept;
  /// The bytes that the field takes in the files.
  std::uint64_t size_bytes() const noexcept;
  /// Whether the first size of a sample was taken from the data, so that appends may grow it.
  bool has_open_width() const noexcept;
  /// Read on demand; empty if there are none. Columns that an append added may lack names.
  std::vector<std::string> column_names() const;
  std::vector<std::string> category_names() const;
  /// What is known about the columns, as a dataset with one sample for each column. It has no
  /// fields if nothing is. A column that has no item gets NaN, -1 or an empty one.
  Dataset column_data() const;

  /// Copies the samples into `out`, reusing its memory where nothing else refers to it.
  void gather(Rows rows, Tensor& out, const TensorFormat& format = {}) const;
  Tensor gather(Rows rows, const TensorFormat& format = {}) const;

  /// Whether load() and view() return the file's own memory: all of one plain, mapped file.
  bool is_mappable() const noexcept;
  /// The whole field. If is_mappable() it is O(1), copies nothing and, unless `verify` is true,
  /// checks nothing; its indptr and indices may then differ in type. Otherwise it is decoded on all
  /// cores, and verified as gather() does. Without a sample axis it is coo, and verified by
  /// default.
  Tensor load(std::optional<bool> verify = std::nullopt) const;
  /// Samples `first` to `last` (exclusive), verified as gather() does. Indices and values are not
  /// copied if is_mappable().
  Tensor view(std::int64_t first, std::int64_t last) const;
  Tensor view(std::int64_t row) const;

  /// The sum over the samples of a sparse or dense field, streamed, as coo in the shape of one
  /// sample ([1] for scalars). Integers sum to 64 bits, and 16-bit floats to float32.
  Tensor sum() const;

  // These stream a field of two axes. The result never depends on `threads`; 0 is the cores
  // allowed to the process.
  ColumnStats column_stats(int threads = 0) const;
  SampleStats sample_stats(int threads = 0) const;
  /// This matrix times a dense tensor of the shape [columns] or [columns, k].
  Tensor multiply(const Tensor& dense, int threads = 0) const;
  /// Its transpose times a dense tensor of the shape [samples] or [samples, k].
  Tensor multiply_transposed(const Tensor& dense, int threads = 0) const;

  // Views, which copy no sample. They work on each sample as it is read, in the order written.

  /// The same entries with another shape for each sample; one size may be kAnySize.
  Field reshape(Shape sample_shape) const;
  /// These columns of a sparse or dense field, in any order and with repeats. A negative number
  /// counts from the end. With Missing::zero, one past the last column gives zeros.
  Field select_columns(std::span<const std::int64_t> columns,
                       Missing missing = Missing::error) const;
  /// The same by name. A name that several columns carry is an error.
  Field select_columns(const std::vector<std::string>& names,
                       Missing missing = Missing::error) const;
  /// The `k` entries of each sample with the largest magnitudes; of equals, the lower index. NaN
  /// counts as the largest.
  Field top_k(std::int64_t k) const;

  // These take a real sparse field, and give float32, or float64 if that was stored.

  /// Scales each sample so that its norm is `total`. Zeros stay zeros.
  Field normalize(Norm norm = Norm::l1, double total = 1) const;
  Field log1p() const;
  /// Multiplies each column by its factor, or all by one. Factors must be finite.
  Field scale(std::span<const double> factors) const;
  Field scale(double factor) const;

 private:
  friend class Dataset;
  friend struct detail::ViewAccess;
  Field(std::shared_ptr<const detail::View> view, std::size_t position);

  std::shared_ptr<const detail::View> view_;
  std::size_t position_;
};

/// Something that Dataset::check() found.
struct Damage {
  std::string field;  ///< Empty if it is not in one field.
  /// The samples that cannot be read, numbered across shards; equal if none are lost.
  std::int64_t first_sample = 0;
  std::int64_t last_sample = 0;  ///< Exclusive.
  std::string message;           ///< Names the file, the field, the samples and the cause.
};

struct CheckReport {
  std::vector<Damage> damage;
  /// Files that a dataset's writers left behind; see clean().
  std::vector<std::string> leftovers;
  /// Shards in a dataset's directory that are neither in its manifest nor known to be left over.
  std::vector<std::string> strangers;
};

struct ShardInfo {
  std::filesystem::path path;  ///< Empty for a buffer.
  std::int64_t samples = 0;
  std::uint64_t size_bytes = 0;
};

/// A file, directory or buffer that was opened.
struct OriginInfo {
  std::filesystem::path path;  ///< As it was given, or as a glob found it. Empty for a buffer.
  std::string digest;          ///< Of all that it held then; see OpenOptions::digest.
};

/// At most one of these, as the name of a field of categories, integers or strings.
struct SplitOptions {
  /// Each of its values is shared out as the samples are.
  std::string stratify{};
  /// All samples with one of its values go to the same part.
  std::string groups{};
};

/// The samples of a file, a buffer, several files or a dataset directory, or a view of some of
/// them. Immutable, cheap to copy, and safe to use from any thread and after fork.
class SPMAP_API Dataset {
 public:
  /// The number of samples; 1 without a sample axis.
  std::int64_t size() const noexcept;
  /// False for a lone rank-1 tensor, which can be loaded but has no rows to gather.
  bool has_sample_axis() const noexcept;
  std::vector<Field> fields() const;
  Schema schema() const;
  bool contains(std::string_view field) const noexcept;
  Field operator[](std::string_view field) const;
  /// A JSON object.
  const std::string& attributes() const noexcept;
  /// 32 hex digits that identify the files' content. A view has that of its files.
  std::string digest() const;
  std::uint64_t format_version() const noexcept;
  /// Opens none of them.
  std::vector<ShardInfo> shards() const;
  /// What another process must open to get the same files.
  std::vector<OriginInfo> origins() const;
  /// Each sample's number in the data that was opened; concatenated parts count on in turn.
  std::vector<std::int64_t> source_samples() const;

  /// The samples of every field, reusing the memory of `out` as Field::gather() does.
  void gather(Rows rows, Batch& out) const;
  Batch gather(Rows rows) const;

  /// Reads every byte of the files and checks every invariant, whatever was verified before.
  CheckReport check() const;
  /// Throws the damage that check() finds (corrupt).
  void verify() const;

  // Views, which copy no sample.
  Dataset subset(Rows rows) const;
  Dataset slice(std::int64_t first, std::int64_t last) const;
  /// Disjoint parts with these shares, which sum to 1. With a seed, samples are dealt at random;
  /// each part keeps them in file order.
  std::vector<Dataset> split(std::span<const double> shares, std::optional<std::uint64_t> seed = 0,
                             const SplitOptions& options = {}) const;
  /// Only these fields, in this order.
  Dataset select(const std::vector<std::string>& fields) const;
  /// Without these fields.
  Dataset drop(const std::vector<std::string>& fields) const;
  /// With these fields added at the end, or in the place of those of the same name. They may be of
  /// any dataset with as many samples, which are matched by position. The attributes, digest,
  /// shards and origins stay those of this dataset.
  Dataset assign(const std::vector<std::pair<std::string, Field>>& fields) const;
  /// The same with a copy of each tensor.
  Dataset assign(const Batch& fields) const;
  /// With one field reshaped as by Field::reshape().
  Dataset reshape(std::string_view field, Shape sample_shape) const;

 private:
  friend struct detail::ViewAccess;
  explicit Dataset(std::shared_ptr<const detail::View> view);

  std::shared_ptr<const detail::View> view_;
};

/// Opens a file or a dataset directory without reading any sample. A path that does not exist and
/// holds *, ? or [ is a glob, whose matches are taken in natural order (part-2 before part-10).
SPMAP_API Dataset open(const std::filesystem::path& path, const OpenOptions& options = {});
/// Opens several files or directories as one dataset.
SPMAP_API Dataset open(const std::vector<std::filesystem::path>& paths,
                       const OpenOptions& options = {});

/// Opens the bytes of a file, such as shared memory, which must not change while in use. They are
/// borrowed, and `owner` is kept alive; bytes that are not 16-byte aligned are copied. Bytes after
/// the file's end are ignored, since shared memory is rounded up to pages.
SPMAP_API Dataset restore(std::span<const std::byte> bytes, const OpenOptions& options = {},
                          std::shared_ptr<const void> owner = nullptr);
SPMAP_API Dataset restore(std::vector<std::byte>&& bytes, const OpenOptions& options = {});

enum class Align : std::uint8_t {
  none,
  /// All columns, in order of first appearance. Python and the command call it "union".
  union_,  // NOLINT(readability-identifier-naming): the word itself is reserved.
  /// The columns that all parts have, in the order of the first.
  intersection,
};

struct ConcatenateOptions {
  /// Matches columns and categories by name, and promotes types as NumPy does. A field that a part
  /// lacks is NaN, -1 or empty there.
  Align align = Align::none;
  /// The entry of Field::column_data() that matches the columns, in place of their names.
  std::string align_on{};
  /// If not empty, an added field of categories that tells the part of each sample.
  std::string source_field{};
  /// What that field calls each part. Default: its file's name.
  std::vector<std::string> part_names{};
  /// By field, the names with which its aligned categories begin. Those of an earlier result keep
  /// the codes as they were, though an append has since given a part more categories.
  std::map<std::string, std::vector<std::string>> category_names{};
};

/// The samples of each part in turn. Their fields must agree, unless they are aligned. The
/// attributes are the first's, and a column has the data of the first part that gives it any.
SPMAP_API Dataset concatenate(const std::vector<Dataset>& parts,
                              const ConcatenateOptions& options = {});

}  // namespace spmap
