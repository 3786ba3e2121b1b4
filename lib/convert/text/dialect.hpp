#pragma once

// Detects how a file of delimited cells is written: its separators, title and header.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "convert/text/cells.hpp"
#include "convert/text/numbers.hpp"
#include "convert/text/text_reader.hpp"
#include "spmap/convert.hpp"

namespace spmap::detail {

/// What kinds of cells a line has. Empty cells count toward the width alone.
struct LineProfile {
  std::size_t width = 0;
  /// With the empty cells at the end.
  std::size_t full_width = 0;
  std::size_t numbers = 0;
  std::size_t words = 0;
  bool starts_with_word = false;
  bool starts_empty = false;
};

LineProfile profile_of(const Cells& cells, DecimalMark mark);

/// The first lines, at least one, that are few and short enough to look at again and again.
std::span<const Line> sample_of(std::span<const Line> lines);
/// A sample of the later half of a file's head, which is past any title and header.
std::span<const Line> body_of(const TextHead& head);

/// As split_cells(), with the place in its errors.
std::size_t split_line(const TextReader& reader, const Line& line, Delimiter delimiter,
                       Cells& cells);

/// How a file of delimited cells is written.
struct Dialect {
  Delimiter delimiter = ',';
  DecimalMark mark = DecimalMark::point;
  /// The cells of a line of data.
  std::size_t width = 0;
  /// Empty, or a name for each cell.
  std::vector<std::string> header{};
  /// Which columns hold words in most lines.
  std::vector<bool> is_text_column{};
  /// And which in any.
  std::vector<bool> has_words{};
  /// The first column holds words, or is the index that pandas or R wrote.
  bool has_row_names = false;
  /// The first line of the header, or 0.
  std::int64_t header_line = 0;
  /// The last line of the title and the header, or 0.
  std::int64_t last_line_before_data = 0;
  /// Some lines of data; valid as long as the head's.
  std::span<const Line> data{};
  /// What was detected rather than given, for the summary.
  std::vector<std::string> assumed{};

  /// The column that `option` gives by its name or its number.
  std::size_t find_column(std::string_view option, std::string_view wanted,
                          const TextReader& reader) const;
  /// "column 3 ('age')", from 0 as the options count.
  std::string column_phrase(std::size_t column) const;
  /// What to type after an option to give this column.
  std::string column_argument(std::size_t column) const;
};

/// Detects what `options` do not give. An error if there is no data, or if a line may be either
/// data or the header.
Dialect find_dialect(const TextReader& reader, const TextHead& head, const ConvertOptions& options);

/// Consumes the lines before the data, and has the reader read records.
void start_at_data(const Dialect& dialect, TextReader& reader);

/// What the first cell of a row holds. A label is a word.
enum class FirstCell : std::uint8_t { name, label, other };

/// Whether a record with a comment mark, which has all the cells of a row and numbers where they
/// are due, is a row after all: one named "#spring", or one that starts with "#N/A". Otherwise it
/// is counted as a comment. Either is pointed out.
bool is_row_despite_mark(std::string_view record, FirstCell first, SkippedLines& skipped);
/// For SkippedLines::doubt().
inline constexpr std::string_view kBrokenCellNote =
    "is one row, though it has a quoted cell that goes on in the next line";

/// "lines 1 to 3 are a title", for the summary.
std::string title_phrase(std::int64_t first_line, std::int64_t last_line);

}  // namespace spmap::detail
