#pragma once

// A format is one file that defines the functions below, and one line in format_table.cpp.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "convert/importer.hpp"
#include "convert/input/input.hpp"
#include "io/file.hpp"

namespace spmap::detail {

/// What text shows only as it is read. Importers start from these defaults, which spares them a
/// pass, and throw StartOver at a counter-example. Flags are never cleared, so that ends.
struct Findings {
  bool index_zero = false;
  bool labels = false;
  bool multi_label = false;
  bool fractional_labels = false;
  bool text_labels = false;
  bool blank_lines_are_rows = false;
  bool unordered_rows = false;

  /// The shape of a sample, if some inputs declare it and others do not.
  std::optional<Shape> declared_shape{};
  /// The id of the next query of a .query file, so that those of several inputs differ.
  std::int64_t next_query = 0;
  /// Coordinates that the writer met twice. An importer of entries then only looks for their lines.
  Shape repeated{};
  std::string first_place_of_repeated{};
};

/// Asks the driver to drop what was written, set the flag, and read all inputs again.
struct StartOver {
  bool Findings::*flag = nullptr;
};

struct ImportJob {
  const Input& input;
  /// With shape, dtype and index_base filled in from --like or the dataset that is appended to. An
  /// importer applies index_base itself, and records it in its plan's schema.
  const ConvertOptions& options;
  ImportSink& sink;
  Findings& findings;
};

/// Faults in the input are ErrorCode::format, and start with the input's name. Options that are
/// wrong whatever the data holds are ErrorCode::invalid_argument.
using ImportFunction = void (*)(const ImportJob& job);
/// Whether the input is in this format. `head` is its first bytes after decompression: 64 KiB or
/// all, and none for a directory.
using DetectFunction = bool (*)(const Input& input, std::string_view head);

/// The options that only some input formats take, as bits.
enum FormatOption : std::uint16_t {
  kIndexBaseOption = 1U << 0U,
  kHeaderOption = 1U << 1U,
  kDelimiterOption = 1U << 2U,
  kSkipLinesOption = 1U << 3U,
  kFeatureTypeOption = 1U << 4U,
  kLabelOption = 1U << 5U,
  kMatrixOption = 1U << 6U,
  kIndicesOption = 1U << 7U,
  kValuesOption = 1U << 8U,
  kSkipDamagedOption = 1U << 9U,
};

struct InputFormat {
  std::string_view name;
  /// Null for text, which detect_text_format() tells apart.
  DetectFunction detect;
  /// Null if the driver or an extra importer reads it.
  ImportFunction import;
  unsigned options;
};

struct ExportJob {
  /// Verified as it is read. Shape, dtype, transpose and matrix are already applied; the tensor is
  /// the field `tensor`, which may be of any kind.
  const Dataset& data;
  std::string_view tensor;
  /// An exporter applies index_base, index_dtype, threads and memory_bytes.
  const ConvertOptions& options;
  /// Empty, and named as the target. The driver publishes it.
  const File& file;
  /// Add to `left_out` each field, and any names or attributes, that the format cannot hold.
  ConvertSummary& summary;
};

/// Data that the format cannot hold is ErrorCode::wrong_type.
using ExportFunction = void (*)(const ExportJob& job);

struct OutputFormat {
  std::string_view name;
  /// In lower case, with dots, separated by spaces.
  std::string_view extensions;
  ExportFunction write;
  bool takes_index_base;
  bool takes_index_dtype;
};

/// In the order in which they are tried.
std::span<const InputFormat> input_format_table();
std::span<const OutputFormat> output_format_table();

}  // namespace spmap::detail
