#pragma once

/// \file
/// Importing and exporting other formats. It is not part of spmap.hpp; link with spmap-convert.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "spmap/dataset.hpp"
#include "spmap/schema.hpp"
#include "spmap/tensor.hpp"
#include "spmap/writer.hpp"

namespace spmap {

/// What an empty cell of a table means.
enum class EmptyCells : std::uint8_t {
  error,  ///< It is refused.
  zero,   ///< It is 0.
  nan,    ///< It is NaN.
};

/// Options of convert(), named as the flags of `spmap convert` are. One that does not apply to the
/// input or the target is refused.
struct ConvertOptions {
  /// The inputs' format (`--from`), one of input_formats(). Default: found from the content.
  std::string format{};
  /// The shape of one sample. The first size may be kAnySize if the input declares a shape.
  std::optional<Shape> shape{};
  /// The type of the tensor's values. Default: the input's; for text float64, or int64 if it is
  /// declared integer.
  std::optional<DType> dtype{};
  /// The type of the stored pointers and indices: int32 or int64. Default: int32 if that is enough.
  std::optional<DType> index_dtype{};
  /// A file converted earlier, which gives the defaults of `shape`, `dtype` and `index_base`, and
  /// the codes of categories.
  std::filesystem::path like{};
  /// The number of the first index in text: 0 or 1. Default: the format's rule; else 0 if an index
  /// 0 occurs in any input, else 1.
  std::optional<int> index_base{};
  /// Swap the axes of a matrix.
  bool transpose = false;
  /// What becomes of entries with the same coordinates.
  Duplicates duplicates = Duplicates::sum;

  /// Whether the first line of a table names its columns. Default: detected.
  std::optional<bool> header{};
  /// What separates the cells of a line; a space means any run of spaces and tabs. Default:
  /// detected.
  std::optional<char> delimiter{};
  /// The lines to pass over at the start of text. Default: detected.
  std::optional<std::int64_t> skip_lines{};

  /// The one kind of 10x feature to keep. Default: all.
  std::optional<std::string> feature_type{};
  /// Where the labels are: a table column (name, or number from 0), TFRecord feature, npz member or
  /// h5ad obs column.
  std::optional<std::string> label{};
  /// The matrix to take, where the input has several: an h5ad layer or "raw", a 10x genome, an npz
  /// key prefix or an spmap field.
  std::optional<std::string> matrix{};
  /// The TFRecord features, or the Parquet or triplet columns, that hold the tensor's indices.
  std::optional<std::string> indices{};
  /// The TFRecord feature, or the Parquet or triplet column, that holds the tensor's values.
  std::optional<std::string> values{};
  /// Copy the intact samples of damaged spmap input.
  bool skip_damaged = false;
  /// How spmap input is read. No other input is ever mapped.
  Io io = Io::mmap;

  /// Store sparse fields with Encoding::packed.
  bool pack = false;
  /// If not 0, the target is a dataset directory with shards of about this size.
  std::uint64_t shard_size_bytes = 0;
  /// Add the samples to a dataset directory, which is made if it is missing.
  bool append = false;
  /// Replace an existing target.
  bool force = false;
  /// Wait until the data is on the disk.
  bool sync = true;
  /// The number of threads; 0 means the cores allowed to the process.
  int threads = 0;
  /// The bound on the conversion's memory.
  std::size_t memory_bytes = std::size_t{256} << 20;

  /// The character set of text input, as iconv names it: "CP1251". Default: UTF-8, UTF-16 or
  /// UTF-32, found from the content, with other bytes in names read as Windows-1252.
  std::optional<std::string> charset{};

  /// The table column that names the samples: a name, a number from 0, or "none".
  std::optional<std::string> id_column{};
  /// Table columns to leave out, each by name or by number from 0.
  std::vector<std::string> drop_columns{};
  /// What an empty cell of a table means.
  EmptyCells empty = EmptyCells::error;
  /// Triplets hold ids, not positions. They are text, numbered by first appearance, and kept as the
  /// names of the samples and columns.
  bool ids = false;
  /// The number of samples, where the format declares none.
  std::optional<std::int64_t> samples{};
  /// LIBSVM rows start with "label:weight". The weights become the field "weight".
  bool label_weights = false;
  /// The decimal mark of text: a point or a comma. Default: found from the first lines.
  std::optional<char> decimal{};
  /// Whether lines of tables and entries that start with `#`, `%` or `//` may be comments.
  bool comments = true;

  /// Matches the columns of the inputs by name, as concatenate() does. The inputs may then differ
  /// in format, and each takes the options that apply to it. The columns of `like`, or of the
  /// dataset that is appended to, all stay: a union may add others, and an intersection drops them.
  Align align = Align::none;
  /// What `align` matches the columns by, in place of their names: an h5ad var column, "gene_ids"
  /// of 10x, or an entry of column data.
  std::optional<std::string> align_on{};
  /// The name of an added field of categories that tells each sample's input, by its file name.
  std::optional<std::string> source_field{};

  /// What else to keep of an AnnData, 10x, Parquet, Arrow or table input, as fields and column
  /// data: names of its columns and elements, or "all".
  std::vector<std::string> keep{};
};

/// What the lines of text input were taken for. Each line is counted once.
struct LineCounts {
  std::int64_t data = 0;     ///< Lines that hold samples or entries.
  std::int64_t header = 0;   ///< Headers, titles, sizes and skipped lines.
  std::int64_t comment = 0;  ///< Comments.
  std::int64_t blank = 0;    ///< Blank lines.

  /// Whether all counts are equal.
  bool operator==(const LineCounts&) const = default;
};

/// What convert() did.
struct ConvertSummary {
  /// The format of the inputs; if they differ, a list: "h5ad, 10x".
  std::string format;
  std::string target_format;     ///< "spmap", or the format of an export: "mtx".
  std::int64_t samples = 0;      ///< The samples that this call wrote.
  std::uint64_t size_bytes = 0;  ///< The bytes that this call wrote.
  /// What was detected rather than declared, one phrase each: "indices start at 1".
  std::vector<std::string> assumed;
  /// What the input holds and the target does not, one phrase each.
  std::vector<std::string> left_out;
  /// The samples that ConvertOptions::skip_damaged passed over, numbered as in the input.
  std::vector<Damage> lost;
  /// The lines of all inputs together. Empty unless they are text.
  std::optional<LineCounts> lines;
};

/// Imports, exports, packs, merges or reshards, within ConvertOptions::memory_bytes. An input "-"
/// is standard input. The extension of `target` picks its format, and it appears whole or not at
/// all. HDF5, zarr, Parquet and Arrow need the Python package.
///
/// ErrorCode::invalid_argument means that the options are wrong in themselves or do not apply;
/// faults in the data have other codes. An existing target is ErrorCode::io with `EEXIST`.
SPMAP_API ConvertSummary convert(const std::vector<std::filesystem::path>& inputs,
                                 const std::filesystem::path& target,
                                 const ConvertOptions& options = {});
/// Exports, packs or reshards an open dataset or any view. The target appears whole or not at all.
SPMAP_API ConvertSummary convert(const Dataset& data, const std::filesystem::path& target,
                                 const ConvertOptions& options = {});

/// The names that ConvertOptions::format takes.
SPMAP_API std::vector<std::string_view> input_formats();

}  // namespace spmap
