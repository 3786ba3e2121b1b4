#include "convert/driver/options.hpp"

#include <algorithm>
#include <string>

#include "convert/extension.hpp"
#include "convert/text/cells.hpp"
#include "core/fail.hpp"
#include "core/structure.hpp"
#include "core/values.hpp"

namespace spmap::detail {
namespace {

constexpr std::size_t kLeastMemoryBytes = 64 << 10;

// Whoever names such a target does not want an spmap file in it.
constexpr std::string_view kForeignExtensions =
    ".csv .tsv .txt .json .npy .h5 .hdf5 .h5ad .parquet .tfrecord .tfrecords .mat .zip";

bool lists(std::string_view list, std::string_view extension) {
  Cells extensions;
  split_cells(list, kSpaces, extensions);
  return std::ranges::count(extensions, extension) != 0;
}

void require_usage(bool holds, std::string_view rule) {
  if (!holds) fail(ErrorCode::invalid_argument, "{}", rule);
}

void check_wanted_shape(const Shape& shape) {
  const bool is_open = !shape.empty() && shape[0] == kAnySize;
  const ShapeSpan fixed = is_open ? inner_sizes(shape) : ShapeSpan(shape);
  if (shape.size() >= kMaxRank) {
    fail(ErrorCode::invalid_argument, "--shape has {} sizes; the limit for a sample is {}",
         shape.size(), kMaxRank - 1);
  }
  require_usage(!shape.empty(), "--shape needs at least one size");
  require_usage(std::ranges::all_of(fixed, [](std::int64_t size) { return size >= 0; }),
                "the sizes of --shape must not be negative, except -1 for the first");
  require_usage(try_product(fixed).has_value(), "--shape is past the limit of 2^63 positions");
}

void check_delimiter(char delimiter) {
  const bool is_in_numbers = is_digit(delimiter) || (lower_case({&delimiter, 1})[0] >= 'a' &&
                                                     lower_case({&delimiter, 1})[0] <= 'z');
  require_usage(!is_in_numbers && delimiter > '\0' &&
                    std::string_view(".+-\"\r\n").find(delimiter) == std::string_view::npos,
                "--delimiter cannot be a letter, a digit, a sign, a point, a quote or a line end");
}

void check_output_options(const ConvertOptions& options, const OutputFormat& output) {
  const auto refuse_if = [&](bool is_given, std::string_view option) {
    if (!is_given) return;
    fail(ErrorCode::invalid_argument, "{} does not apply to {} output", option, output.name);
  };
  refuse_if(options.index_dtype && !output.takes_index_dtype, "--index-dtype");
  if (output.write == nullptr) return;
  refuse_if(options.pack, "--pack");
  refuse_if(options.shard_size_bytes != 0, "--shard-size");
  refuse_if(options.append, "--append");
}

}  // namespace

const InputFormat& find_input_format(std::string_view name) {
  std::string names;
  for (const InputFormat& format : input_format_table()) {
    if (format.name == name) return format;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", format.name);
  }
  fail(ErrorCode::invalid_argument, "unknown format {}; expected one of {}", in_quotes(name),
       names);
}

const OutputFormat& find_output_format(const std::filesystem::path& target) {
  require_usage(!target.empty() && target != "-", "the target must be a file or a directory");
  const std::string plain = format_extension(target);
  const std::string compression = compression_extension(target);
  std::string known;
  for (const OutputFormat& format : output_format_table()) {
    if (lists(format.extensions, plain + compression)) return format;
    known += fmt::format(" {}", format.extensions);
  }
  if (!compression.empty() || lists(kForeignExtensions, plain)) {
    fail(ErrorCode::invalid_argument, "{}: cannot write {} files; the target may end in{}",
         escaped(target.string()), in_quotes(plain + compression), known);
  }
  return output_format_table().front();
}

void check_options(const ConvertOptions& options, const OutputFormat& output) {
  if (!options.format.empty()) find_input_format(options.format);
  if (options.shape) check_wanted_shape(*options.shape);
  if (options.delimiter) check_delimiter(*options.delimiter);
  require_usage(!options.index_dtype || is_index_dtype(*options.index_dtype),
                "--index-dtype must be int32 or int64");
  require_usage(options.index_base.value_or(0) == 0 || options.index_base == 1,
                "--index-base must be 0 or 1");
  require_usage(options.skip_lines.value_or(0) >= 0, "--skip-lines must not be negative");
  require_usage(options.threads >= 0, "--threads must not be negative");
  require_usage(options.memory_bytes >= kLeastMemoryBytes, "--memory must be at least 64KiB");
  require_usage(!options.append || !options.force,
                "--append keeps the target and --force replaces it; give one of them");
  check_output_options(options, output);
}

void check_input_options(const ConvertOptions& options, const InputFormat& input) {
  const auto check = [&](bool is_given, FormatOption bit, std::string_view option) {
    if (!is_given || (input.options & bit) != 0) return;
    fail(ErrorCode::invalid_argument, "{} does not apply to {} input", option, input.name);
  };
  check(options.index_base.has_value(), kIndexBaseOption, "--index-base");
  check(options.header.has_value(), kHeaderOption,
        options.header == true ? "--header" : "--no-header");
  check(options.delimiter.has_value(), kDelimiterOption, "--delimiter");
  check(options.skip_lines.has_value(), kSkipLinesOption, "--skip-lines");
  check(options.feature_type.has_value(), kFeatureTypeOption, "--feature-type");
  check(options.label.has_value(), kLabelOption, "--label");
  check(options.matrix.has_value(), kMatrixOption, "--matrix");
  check(options.indices.has_value(), kIndicesOption, "--indices");
  check(options.values.has_value(), kValuesOption, "--values");
  check(options.skip_damaged, kSkipDamagedOption, "--skip-damaged");
}

}  // namespace spmap::detail
