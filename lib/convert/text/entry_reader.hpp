#pragma once

// The body of Matrix Market, .tns and triplet files: a line for each entry.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "convert/format.hpp"
#include "convert/text/cells.hpp"
#include "convert/text/index_rule.hpp"
#include "convert/text/numbers.hpp"
#include "convert/text/text_reader.hpp"

namespace spmap::detail {

struct EntrySyntax {
  std::vector<IndexRule> axes;
  ValueParser values;
  /// 0 for a pattern, whose values are 1; 2 for a complex number.
  std::size_t value_cells = 1;
  char delimiter = kSpaces;
  /// Where the indices and the value stand in a line, unless they are its cells in order.
  std::vector<std::size_t> places{};
  /// The number of cells that are passed over.
  std::size_t other_cells = 0;
  std::optional<std::int64_t> declared_entries{};
};

/// The entries of one chunk, in arrays that may be longer. The values are as ValueParser holds
/// them.
struct Entries {
  Array coordinates;
  Array values;
  std::size_t rank = 2;
  std::size_t count = 0;
};

/// The line on which an entry of the current chunk stands.
using LineOfEntry = std::function<std::int64_t(std::size_t entry)>;
using TakeEntries = std::function<void(const Entries& entries, const LineOfEntry& line_of)>;

/// Passes the rest of `reader` to `take`, in order and on this thread.
void read_entries(TextReader& reader, const EntrySyntax& syntax, const ConvertOptions& options,
                  const TakeEntries& take);

/// Gives entries to the job's sink or, if Findings::repeated is set, refuses the second of those.
void deliver_entries(const ImportJob& job, const TextReader& reader, const ValueParser& values,
                     const Entries& entries, const LineOfEntry& line_of);

}  // namespace spmap::detail
