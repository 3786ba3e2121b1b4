#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "convert/format.hpp"
#include "convert/input/input.hpp"
#include "spmap/convert.hpp"

namespace spmap::detail {

/// What stays the same while inputs are imported, however often they are read.
struct Conversion {
  std::vector<Input> inputs;
  const Format* format = nullptr;
  /// The format whose importer reads the inputs: `format`, or its container.
  const Format* reader = nullptr;
  /// An spmap file or dataset.
  std::filesystem::path target;
  /// With what --like and the dataset that is appended to give.
  ConvertOptions options;
  std::optional<Dataset> like{};
  std::optional<Dataset> appended_to{};
};

/// Reads the inputs into the target, and fills in the summary.
void run_import(const Conversion& conversion, ConvertSummary& summary);

/// Adds `phrase` unless it is there, or the list is too long to be read.
void add_phrase(std::vector<std::string>& phrases, std::string phrase);

/// The field that --shape, --dtype, --transpose and exporters work on: the one named by `matrix`,
/// else "x", else the first sparse one, else the first.
Field tensor_field(const Dataset& data, const std::optional<std::string>& matrix = std::nullopt);

/// The field's sample shape, with kAnySize where it may grow.
Shape growing_shape(const Field& field);

}  // namespace spmap::detail
