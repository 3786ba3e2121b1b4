#pragma once

// What an update makes of each field. The rules are the same for a file and a directory, which
// differ only in how they store the result.

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dataset/manifest.hpp"
#include "spmap/update.hpp"

namespace spmap::detail {

/// A field whose values have been written to a file of their own, without names or column data.
struct NewField {
  NewShard file;  ///< It has a name only in a directory.
  /// Null in a directory.
  std::shared_ptr<const FileReader> scratch{};
  FieldNames names{};
  Array column_data{};  ///< As from encode_column_data().

  const FieldInfo& info() const noexcept { return file.metadata.fields[0]; }
};

struct PlannedField {
  std::string name;
  /// Null if the values stay, and with them the next three.
  const NewField* values = nullptr;
  FieldSchema schema{};
  bool open_width = false;
  FieldNames names{};
  /// Empty if it stays as it is. Those of its entries that are not new are the stored ones.
  std::optional<Dataset> column_data{};
  Names new_entries{};
};

struct UpdatePlan {
  std::vector<PlannedField> fields;
  std::string attributes;
};

/// `added` stands for the fields and tensors of `options`, and must outlive the plan.
UpdatePlan plan_update(const Dataset& stored, const std::deque<NewField>& added,
                       const UpdateOptions& options);

}  // namespace spmap::detail
