#pragma once

// What the summary of a conversion says about the columns and fields of aligned inputs.

#include <optional>
#include <string>
#include <vector>

#include "spmap/convert.hpp"

namespace spmap::detail {

using Keys = std::vector<std::string>;

/// What identifies each column, as text. Empty if the field lacks that.
Keys keys_of(const Field& field, const std::optional<std::string>& align_on);

/// One input, as it was before it was aligned.
struct JoinedPart {
  const Dataset& data;
  Field tensor;
  const std::string& file;
};

/// Adds to `summary` what `part` lacks of `joined`, and what it has lost there.
void note_what_aligning_changes(const JoinedPart& part, const Dataset& joined,
                                const Field& joined_tensor, const ConvertOptions& options,
                                ConvertSummary& summary);

}  // namespace spmap::detail
