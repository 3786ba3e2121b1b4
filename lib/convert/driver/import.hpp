#pragma once

// An import as the driver sees it: inputs of one format, read into an spmap file or dataset.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "convert/format.hpp"
#include "convert/input/input.hpp"
#include "spmap/convert.hpp"
#include "spmap/scan.hpp"

namespace spmap::detail {

struct Conversion {
  std::vector<Input> inputs;
  const Format* format = nullptr;
  /// The format whose importer reads the inputs: `format`, or its container.
  const Format* reader = nullptr;
  /// An spmap file or dataset.
  std::filesystem::path target;
  /// With the defaults that --like and the dataset that is appended to give.
  ConvertOptions options;
  std::optional<Dataset> like{};
  std::optional<Dataset> appended_to{};
  /// That of `like`, or else of `appended_to`, unless `options` have one.
  std::optional<int> earlier_index_base{};
};

/// Reads each input once into the target, and fills in the summary. A failure leaves the target as
/// it was.
void run_import(const Conversion& conversion, ConvertSummary& summary);

/// Adds `phrase` unless it is there, or the list is too long to be read.
void add_phrase(std::vector<std::string>& phrases, std::string phrase);

/// The field that --shape, --dtype, --transpose and exporters work on: the one named by `matrix`,
/// else "x", else the first sparse one, else the first.
Field tensor_field(const Dataset& data, const std::optional<std::string>& matrix = std::nullopt);

/// The field's sample shape, with kAnySize where it may grow.
Shape growing_shape(const Field& field);

/// For copying a dataset within the importer's part of the memory budget.
ScanOptions copying_options(const ConvertOptions& options);

bool is_dataset_directory(const std::filesystem::path& path);

}  // namespace spmap::detail
