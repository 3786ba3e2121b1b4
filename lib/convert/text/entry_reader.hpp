#pragma once

// The body of Matrix Market, .tns and triplet files: a line for each entry.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "convert/format.hpp"
#include "convert/text/cells.hpp"
#include "convert/text/id_numbering.hpp"
#include "convert/text/numbers.hpp"
#include "convert/text/sparse_text.hpp"
#include "convert/text/text_reader.hpp"

namespace spmap::detail {

struct EntrySyntax {
  std::vector<IndexRule> axes;
  ValueParser values;
  /// 0 for a pattern, whose values are 1; 2 for a complex number.
  std::size_t value_cells = 1;
  Delimiter delimiter = kSpaces;
  EmptyCells empty = EmptyCells::error;
  /// Where the indices and the value stand in a line, unless they are its cells in order.
  std::vector<std::size_t> places{};
  /// The number of cells that are passed over.
  std::size_t other_cells = 0;
  std::optional<std::int64_t> declared_entries{};
  /// The cells of the axes are ids, which Entries holds in the place of coordinates.
  bool has_ids = false;
  /// Follows the cause in an error about an index that is no count.
  std::string_view advice_on_words{};
};

/// The entries of one chunk, in arrays that may be longer. The values are as ValueParser holds
/// them.
struct Entries {
  Array coordinates;
  Array values;
  std::size_t rank = 2;
  std::size_t count = 0;
  std::vector<Id> ids{};
};

using TakeEntries = std::function<void(const Entries& entries, const LineOfEntry& line_of)>;

/// Opens the job's input. A pipe is copied only if a duplicate may call for a second reading.
TextReader open_entry_text(const ImportJob& job);

/// Passes the rest of `reader` to `take`, in order and on this thread. `guess` is needed if the
/// base of the axes is a guess.
void read_entries(const ImportJob& job, TextReader& reader, const EntrySyntax& syntax,
                  const TakeEntries& take, BaseGuess* guess = nullptr);

/// Gives entries to the sink. Those of rank 1 are the entries of sample 0.
void deliver_entries(ImportSink& sink, const ValueParser& values, const Entries& entries,
                     const LineOfEntry& line_of);

}  // namespace spmap::detail
