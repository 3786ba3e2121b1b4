#pragma once

/// \file
/// Changing the fields, column data and attributes of stored data.

#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "spmap/dataset.hpp"
#include "spmap/tensor.hpp"

namespace spmap {

/// The change that update() makes.
struct UpdateOptions {
  /// Fields to add at the end, or in the place of those with the same names. Each has a value for
  /// every sample, in stored order, and brings its names and column data. One that replaces a field
  /// of the same width keeps that field's column names and data, unless it names its columns
  /// otherwise. Sparse fields are packed if the dataset has a packed one.
  std::vector<std::pair<std::string, Field>> fields{};
  /// Tensors in memory to add as fields, by the rules of `fields` and after those.
  Batch tensors{};
  /// The fields to remove, before any is added.
  std::vector<std::string> drop{};
  /// By field name, the entries of column data to add or replace; see Field::column_data().
  std::map<std::string, Dataset> column_data{};
  /// By field name, the entries of column data to remove, before any is added. An empty list
  /// removes all.
  std::map<std::string, std::vector<std::string>> drop_column_data{};
  /// A JSON object, or empty. Its keys are added to the attributes, and null removes one.
  std::string attributes{};
  /// Wait until the change is on the disk.
  bool sync = true;
};

/// Changes the fields, column data and attributes of a file or a dataset directory, wholly or not
/// at all. In a directory it writes only what is new; a file is copied without decoding. Data that
/// is open stays as it was. If another writer changes the samples while the new fields are written,
/// it changes nothing and throws ErrorCode::invalid_argument.
SPMAP_API void update(const std::filesystem::path& path, const UpdateOptions& options);

}  // namespace spmap
