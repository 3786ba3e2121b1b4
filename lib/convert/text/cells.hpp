#pragma once

// Splitting a line of text into cells, and reading a cell as a name.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "convert/input/charset.hpp"

namespace spmap::detail {

/// The delimiter that stands for any run of spaces and tabs.
inline constexpr char kSpaces = ' ';

using Cells = std::vector<std::string_view>;

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r'; }

/// Without blanks at its ends, nor the invisible marks that editors and `cat` leave there.
std::string_view trimmed(std::string_view text);
/// Whether the line starts with #, % or //.
bool is_comment(std::string_view line);
std::string lower_case(std::string_view text);

/// Cuts the first cell from `line`, and leaves the delimiter. The cell is trimmed and keeps its
/// quotes, inside which a delimiter does not count.
std::string_view take_cell(std::string_view& line, char delimiter);
/// All cells but the empty ones at the end. Between spaces, a cell that starts with "# " or "% "
/// ends the line. More than kMaxTableColumns are an error.
void split_cells(std::string_view line, char delimiter, Cells& cells);

std::string_view unquoted(std::string_view cell);

/// Reads cells as names. Without --charset, a name that is not UTF-8 is read as Windows-1252, only
/// because the manual promises it. That garbles other charsets, so tell the user if has_guessed().
class NameDecoder {
 public:
  /// The cell in UTF-8, without its quotes. An error (format) if it is in neither charset.
  std::string name_in(std::string_view cell);
  bool has_guessed() const noexcept { return from_windows_1252_.has_value(); }

 private:
  std::optional<Utf8Converter> from_windows_1252_;
};

/// For ConvertSummary::assumed.
inline constexpr const char* kCharsetGuessNote =
    "names that are not UTF-8 are Windows-1252 (if they look wrong, give --charset)";

/// "commas", for messages.
std::string delimiter_name(char delimiter);

}  // namespace spmap::detail
