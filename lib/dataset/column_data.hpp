#pragma once

// A field's column data is one block that holds a whole spmap file: its samples are the columns,
// and its fields are the entries. Here it is read, encoded and merged.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "spmap/dataset.hpp"

namespace spmap::detail {

class FileReader;
struct FieldInfo;
struct Origin;

/// What was opened has this column data, or none. It is verified, and not copied if the file is
/// mapped. It may have fewer samples than the field has columns, and never more.
///
/// Readers must use this overload: a directory that was opened as it was before an append gives the
/// column data that it had then, and not that of its present manifest.
std::optional<Dataset> read_column_data(const std::shared_ptr<const Origin>& origin,
                                        std::string_view field);
/// The same for one file or manifest.
std::optional<Dataset> read_column_data(const std::shared_ptr<const FileReader>& file,
                                        std::string_view field);
/// The verified bytes of the block; empty if there is none.
Array read_column_data_block(const std::shared_ptr<const FileReader>& file, const FieldInfo& field);
/// An error (corrupt) unless every byte and every item of the block is whole.
void verify_column_data(const std::shared_ptr<const FileReader>& file, const FieldInfo& field);

/// The block that stores `data`; empty if that has no fields. An entry with column data of its own,
/// or with a code that has no name, is an error.
SPMAP_PRIVATE_API Array encode_column_data(const Dataset& data);

/// An aligned concatenation makes it NaN, -1 or empty in every field.
SPMAP_PRIVATE_API Dataset sample_without_fields();

/// The entries of both. An item of `added` replaces that of `old`, unless it is missing: NaN, a
/// negative code or empty. Types and categories combine as in an aligned concatenation, and items
/// that neither has are missing.
///
/// Item i of `added` belongs to column `columns[i]`, or without `columns` to column i. The result
/// has at least `least_columns` samples.
SPMAP_PRIVATE_API Dataset merge_column_data(const Dataset& old, const Dataset& added,
                                            std::span<const std::int64_t> columns = {},
                                            std::int64_t least_columns = 0);

}  // namespace spmap::detail
