#pragma once

// Two appends that overlap may each give the next number to another new category or column. The one
// that commits second then writes its samples again, in the numbering of the first.

#include <filesystem>
#include <vector>

#include "layout/metadata.hpp"
#include "spmap/writer.hpp"

namespace spmap::detail {

/// Whether each list of one is the start of the other's.
bool names_agree(const FieldNames& first, const FieldNames& second);

/// Whether the names tell what each number of `own` becomes beside `current`.
bool can_renumber(const FieldSchema& field, const FieldNames& own, const FieldNames& current);

/// Appends the samples of `shards`, which have the names `own`, to the dataset in `directory`. Each
/// name that `current` lacks is added to it, and the items of `column_data`, which is encoded, go
/// with their columns. All three are in the order of options.schema.
WriteSummary append_renumbered(const std::filesystem::path& directory, WriteOptions options,
                               const std::vector<std::filesystem::path>& shards,
                               const std::vector<FieldNames>& own, std::vector<FieldNames> current,
                               const std::vector<Array>& column_data);

}  // namespace spmap::detail
