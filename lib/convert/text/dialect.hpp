#pragma once

// Detects how a file of delimited cells is written: its delimiter, decimal mark, title and header.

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

/// The delimiter that leaves the fewest cells that are not numbers.
char find_delimiter(const TextReader& reader, std::span<const Line> body);
/// An error if commas could also be separators of thousands.
DecimalMark find_decimal_mark(const TextReader& reader, std::span<const Line> lines,
                              char delimiter);

/// As split_cells(), with the place in its errors.
void split_line(const TextReader& reader, const Line& line, char delimiter, Cells& cells);

/// How a file of delimited cells is written.
struct Dialect {
  char delimiter = ',';
  DecimalMark mark = DecimalMark::point;
  /// The cells of a line of data.
  std::size_t width = 0;
  /// Empty, or a name for each cell.
  std::vector<std::string> header{};
  /// Which columns hold words in most lines.
  std::vector<bool> is_text_column{};
  /// The first column holds words, or is the index that pandas or R wrote.
  bool has_row_names = false;
  /// The last line of the title and the header, or 0.
  std::int64_t last_line_before_data = 0;
  /// Some lines of data; valid as long as the head's.
  std::span<const Line> data{};
  /// What was detected rather than given, for the summary.
  std::vector<std::string> assumed{};
};

/// Detects what `options` do not give. An error if there is no data, or if a line may be either
/// data or the header.
Dialect find_dialect(const TextReader& reader, const TextHead& head, const ConvertOptions& options);

/// Whether a line that starts as a comment does is a row after all: "#N/A,1,2".
bool is_row_despite_comment_mark(std::string_view line, const Dialect& dialect);

/// "lines 1 to 3 are a title", for the summary.
std::string title_phrase(std::int64_t first_line, std::int64_t last_line);

}  // namespace spmap::detail
