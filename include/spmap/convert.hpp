#pragma once

// Other formats in and out. Link with spmap-convert.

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

enum class EmptyCells : std::uint8_t { error, zero, nan };

/// The options of `spmap convert`. One that does not apply to the input or the target is refused.
struct ConvertOptions {
  /// --from: one of input_formats(). Default: found from the content.
  std::string format{};
  /// Of one sample. The first size may be kAnySize if the input declares a shape.
  std::optional<Shape> shape{};
  /// Of the tensor. Default: the source's; for text float64, or int64 if it is declared integer.
  std::optional<DType> dtype{};
  std::optional<DType> index_dtype{};
  /// A file converted earlier, which gives the defaults of shape, dtype and index_base, and the
  /// codes of categories.
  std::filesystem::path like{};
  /// 0 or 1. Default: the format's rule; else 0 if an index 0 occurs in any input, else 1.
  std::optional<int> index_base{};
  bool transpose = false;
  Duplicates duplicates = Duplicates::sum;

  /// These overrule what is detected in text. A delimiter ' ' is any run of spaces and tabs.
  std::optional<bool> header{};
  std::optional<char> delimiter{};
  std::optional<std::int64_t> skip_lines{};

  /// The one kind of 10x feature to keep.
  std::optional<std::string> feature_type{};
  /// A table column (name, or number from 0), TFRecord feature, npz member or h5ad obs column.
  std::optional<std::string> label{};
  /// Which of several: an h5ad layer or "raw", a 10x genome, an npz key prefix, an spmap field.
  std::optional<std::string> matrix{};
  /// The TFRecord features or Parquet columns that hold the tensor.
  std::optional<std::string> indices{};
  std::optional<std::string> values{};
  /// Copy the intact samples of damaged spmap input.
  bool skip_damaged = false;
  /// How spmap input is read. No other input is ever mapped.
  Io io = Io::mmap;

  bool pack = false;
  /// If not 0, the target is a dataset directory.
  std::uint64_t shard_size_bytes = 0;
  bool append = false;
  /// Replace an existing target.
  bool force = false;
  bool sync = true;
  /// 0: the cores allowed to the process.
  int threads = 0;
  std::size_t memory_bytes = std::size_t{256} << 20;

  /// Of text input, as iconv names it: "CP1251". Default: UTF-8, UTF-16 or UTF-32, found from the
  /// content, with other bytes in names read as Windows-1252.
  std::optional<std::string> charset{};

  /// The table column that names the samples: a name, a number from 0, or "none".
  std::optional<std::string> id_column{};
  /// Table columns to leave out, each given as id_column is.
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
  /// The decimal mark of text: '.' or ','. Default: found from the first lines.
  std::optional<char> decimal{};
  /// Whether lines of tables and entries that start with #, % or // may be comments.
  bool comments = true;

  /// Matches the columns of the inputs by name, as concatenate() does. The inputs may then differ
  /// in format, and each takes the options that apply to it. The columns of `like`, or of the
  /// dataset that is appended to, all stay: a union may add others, and an intersection drops them.
  Align align = Align::none;
  /// Matches them by this instead: an h5ad var column, "gene_ids" of 10x, or column data.
  std::optional<std::string> align_on{};
  /// Adds a field of categories that tells each sample's input, by its file name.
  std::optional<std::string> source_field{};

  /// More of an AnnData, 10x, Parquet, Arrow or table input, as fields and column data: names of
  /// its columns and elements, or "all".
  std::vector<std::string> keep{};
};

/// What the lines of text input were taken for. Each line is counted once.
struct LineCounts {
  std::int64_t data = 0;
  std::int64_t header = 0;  ///< Titles, sizes and the lines of skip_lines too.
  std::int64_t comment = 0;
  std::int64_t blank = 0;

  bool operator==(const LineCounts&) const = default;
};

struct ConvertSummary {
  std::string format;         ///< Of the input; if they differ, a list: "h5ad, 10x".
  std::string target_format;  ///< "spmap", or that of an export: "mtx".
  std::int64_t samples = 0;   ///< Written by this call.
  std::uint64_t size_bytes = 0;
  /// What was detected rather than declared, one phrase each: "indices start at 1".
  std::vector<std::string> assumed;
  /// What the input holds and the target does not, one phrase each.
  std::vector<std::string> left_out;
  /// The samples that skip_damaged passed over, numbered as in the input.
  std::vector<Damage> lost;
  /// Of all inputs together. Empty unless they are text.
  std::optional<LineCounts> lines;
};

/// Imports, exports, packs, merges or reshards, within options.memory_bytes. An input "-" is
/// standard input. The target's extension picks its format, and it appears whole or not at all.
/// HDF5, zarr, Parquet and Arrow need the Python package.
///
/// ErrorCode::invalid_argument means that the options are wrong in themselves or do not apply;
/// faults in the data have other codes. An existing target is ErrorCode::io with EEXIST.
SPMAP_API ConvertSummary convert(const std::vector<std::filesystem::path>& inputs,
                                 const std::filesystem::path& target,
                                 const ConvertOptions& options = {});
/// The same for open data, which may be any view.
SPMAP_API ConvertSummary convert(const Dataset& data, const std::filesystem::path& target,
                                 const ConvertOptions& options = {});

/// The names that ConvertOptions::format takes.
SPMAP_API std::vector<std::string_view> input_formats();

}  // namespace spmap
