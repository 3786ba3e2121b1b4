#pragma once

// The one table of conversion options. The command line, the Python binding and the check that an
// option applies to a format are all made from it. To add an option, add a member to
// ConvertOptions, a row here and a keyword to spmap.convert; the formats that take it name its bit.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "spmap/convert.hpp"

namespace spmap::detail {

struct Format;

/// The options that only some formats take, as bits.
enum FormatOption : std::uint32_t {
  kEveryFormat = 0,
  kIndexBaseOption = 1U << 0U,
  kHeaderOption = 1U << 1U,
  kDelimiterOption = 1U << 2U,
  kSkipLinesOption = 1U << 3U,
  kCharsetOption = 1U << 4U,
  kFeatureTypeOption = 1U << 5U,
  kLabelOption = 1U << 6U,
  kMatrixOption = 1U << 7U,
  kIndicesOption = 1U << 8U,
  kValuesOption = 1U << 9U,
  kSkipDamagedOption = 1U << 10U,
  kIndexDtypeOption = 1U << 11U,
  /// --pack, --shard-size and --append.
  kStorageOptions = 1U << 12U,
  /// --id-column and --drop-columns.
  kColumnOptions = 1U << 13U,
  kEmptyOption = 1U << 14U,
  kIdsOption = 1U << 15U,
  kSamplesOption = 1U << 16U,
  kLabelWeightsOption = 1U << 17U,
  kDecimalOption = 1U << 18U,
  kCommentsOption = 1U << 19U,
  kKeepOption = 1U << 20U,
};

inline constexpr unsigned kTextOptions = kSkipLinesOption | kCharsetOption | kDecimalOption;
inline constexpr unsigned kDelimitedOptions =
    kTextOptions | kHeaderOption | kDelimiterOption | kCommentsOption;

struct OptionInfo {
  template <class... Types>
  using MemberOf = std::variant<Types ConvertOptions::*...>;

  /// The member's name, which is also the binding's.
  const char* name;
  /// Its type decides how the command line reads the value. A bool is a flag that turns the
  /// default around.
  MemberOf<bool, int, std::uint64_t, std::string, std::filesystem::path, Duplicates, Io, EmptyCells,
           Align, std::vector<std::string>, std::optional<bool>, std::optional<char>,
           std::optional<int>, std::optional<std::int64_t>, std::optional<std::string>,
           std::optional<Shape>, std::optional<DType>>
      member;
  FormatOption bit;
  /// The flag, then the name of its value if it takes one.
  std::string_view usage;
  std::string_view help;
  /// The heading in --help that this option is the first under.
  std::string_view heading{};

  constexpr std::string_view flag() const { return usage.substr(0, usage.find(' ')); }
};

/// In the order of --help.
inline constexpr OptionInfo kOptions[] = {
    {"format", &ConvertOptions::format, kEveryFormat, "--from F",
     "Default: found from the content. One of ", "Input"},
    {"shape", &ConvertOptions::shape, kEveryFormat, "--shape 3,31,31",
     "The shape of one sample; for LIBSVM, the width"},
    {"samples", &ConvertOptions::samples, kSamplesOption, "--samples N",
     "The number of samples, where the format declares none"},
    {"like", &ConvertOptions::like, kEveryFormat, "--like FILE",
     "Take shape, dtype and index base from a file converted earlier"},
    {"index_base", &ConvertOptions::index_base, kIndexBaseOption, "--index-base 0|1",
     "Default: the format's rule; else 0 if an index 0 occurs"},
    {"ids", &ConvertOptions::ids, kIdsOption, "--ids",
     "Triplets hold ids, not positions; keep them as names"},
    {"label_weights", &ConvertOptions::label_weights, kLabelWeightsOption, "--label-weights",
     "LIBSVM rows start with label:weight"},
    {"transpose", &ConvertOptions::transpose, kEveryFormat, "--transpose", "Swap a matrix's axes"},
    {"duplicates", &ConvertOptions::duplicates, kEveryFormat, "--duplicates sum|error",
     "Repeated coordinates; default: sum"},
    {"charset", &ConvertOptions::charset, kCharsetOption, "--charset NAME",
     "Of text, as `iconv -l` names it: CP1251, SHIFT_JIS"},
    {"skip_damaged", &ConvertOptions::skip_damaged, kSkipDamagedOption, "--skip-damaged",
     "Copy the intact samples of damaged spmap input"},
    {"io", &ConvertOptions::io, kEveryFormat, "--io mmap|pread|direct",
     "How to read spmap files; pread suits network file systems, direct data larger than RAM"},

    {"header", &ConvertOptions::header, kHeaderOption, "--header",
     "The first line names the columns", "Tables, where what is detected is wrong"},
    {"delimiter", &ConvertOptions::delimiter, kDelimiterOption, "--delimiter C",
     "One character, or tab, or space"},
    {"decimal", &ConvertOptions::decimal, kDecimalOption, "--decimal .|,", "The decimal mark"},
    {"comments", &ConvertOptions::comments, kCommentsOption, "--no-comments",
     "Lines that start with #, % or // are no comments"},
    {"skip_lines", &ConvertOptions::skip_lines, kSkipLinesOption, "--skip-lines N",
     "Lines to pass over at the start"},
    {"id_column", &ConvertOptions::id_column, kColumnOptions, "--id-column C",
     "The column that names the samples: a name, a number from 0, or none"},
    {"drop_columns", &ConvertOptions::drop_columns, kColumnOptions, "--drop-columns A,B",
     "Columns to leave out"},
    {"empty", &ConvertOptions::empty, kEmptyOption, "--empty zero|nan",
     "What an empty cell means; default: it is an error"},

    {"label", &ConvertOptions::label, kLabelOption, "--label L",
     "A table column (name, or number from 0), TFRecord feature, npz member or h5ad obs column",
     "What to take"},
    {"keep", &ConvertOptions::keep, kKeepOption, "--keep all|A,B",
     "More of an AnnData, 10x, Parquet, Arrow or table input, as fields and column data"},
    {"matrix", &ConvertOptions::matrix, kMatrixOption, "--matrix M",
     "An h5ad layer or raw, a 10x genome, an npz key prefix or an spmap field"},
    {"indices", &ConvertOptions::indices, kIndicesOption, "--indices F",
     "The TFRecord features, or the Parquet or triplet columns, of the indices"},
    {"values", &ConvertOptions::values, kValuesOption, "--values F",
     "The TFRecord feature, or the Parquet or triplet column, of the values"},
    {"feature_type", &ConvertOptions::feature_type, kFeatureTypeOption, "--feature-type T",
     "Keep one kind of 10x feature; default: all"},

    {"align", &ConvertOptions::align, kEveryFormat, "--align union|intersection",
     "Match the inputs' columns by name; their formats may then differ", "Joining inputs"},
    {"align_on", &ConvertOptions::align_on, kEveryFormat, "--align-on KEY",
     "Match them by an h5ad var column, 10x gene_ids or column data"},
    {"source_field", &ConvertOptions::source_field, kEveryFormat, "--source-field NAME",
     "Add a field that tells the input of each sample"},

    {"dtype", &ConvertOptions::dtype, kEveryFormat, "--dtype T",
     "Default: the source's; for text float64, or int64 if it is declared integer", "Output"},
    {"index_dtype", &ConvertOptions::index_dtype, kIndexDtypeOption, "--index-dtype T",
     "int32 or int64; default: int32 if that is enough"},
    {"pack", &ConvertOptions::pack, kStorageOptions, "--pack",
     "Use the packed encoding: smaller, and lossless"},
    {"shard_size_bytes", &ConvertOptions::shard_size_bytes, kStorageOptions, "--shard-size 200MB",
     "Write a dataset directory with shards of this size"},
    {"append", &ConvertOptions::append, kStorageOptions, "--append",
     "Add to a dataset directory, made if missing"},
    {"force", &ConvertOptions::force, kEveryFormat, "--force", "Replace an existing OUT"},
    {"sync", &ConvertOptions::sync, kEveryFormat, "--no-sync",
     "Do not wait until the data is on the disk"},

    {"threads", &ConvertOptions::threads, kEveryFormat, "--threads N",
     "Default: the cores allowed to the process", "Resources"},
    {"memory_bytes", &ConvertOptions::memory_bytes, kEveryFormat, "--memory 256MB",
     "The memory budget; default: 256MiB"},
};

/// Whether --keep has "all", and the other names that it has.
bool keeps_all(const ConvertOptions& options);
std::vector<std::string> names_to_keep(const ConvertOptions& options);

// The checks throw ErrorCode::invalid_argument.

/// Refuses values that are wrong whatever the inputs are, and options that `output` does not take.
void check_options(const ConvertOptions& options, const Format& output);
/// Refuses the options that `input` does not take.
void check_input_options(const ConvertOptions& options, const Format& input);
/// Refuses the options that none of `inputs` takes.
void check_input_options(const ConvertOptions& options, const std::vector<const Format*>& inputs);

/// `options` with defaults in place of the input options that are not among the bits `taken`.
ConvertOptions only_input_options(ConvertOptions options, unsigned taken);

}  // namespace spmap::detail
