#pragma once

// Splitting text into records and cells, and reading a cell as a name.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "convert/input/charset.hpp"

namespace spmap::detail {

/// The delimiter that stands for any run of spaces and tabs.
inline constexpr char kSpaces = ' ';

/// One character, or two of it, as in the "::" of MovieLens.
struct Delimiter {
  // NOLINTNEXTLINE(google-explicit-constructor): nearly every delimiter is one character.
  constexpr Delimiter(char character, std::uint8_t repeats = 1) : mark(character), size(repeats) {}
  bool operator==(const Delimiter& other) const { return mark == other.mark && size == other.size; }

  /// Whether it stands at `place`, after which one more byte may be read.
  constexpr bool is_at(const char* place) const {
    return *place == mark && place[size - 1] == mark;
  }

  char mark;
  std::uint8_t size;
  /// Between spaces, a cell "#" or "%" ends the line.
  bool ends_at_comment = true;
};

using Cells = std::vector<std::string_view>;

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r'; }

/// Without blanks at its ends, nor the invisible marks that editors and `cat` leave there.
std::string_view trimmed(std::string_view text);
/// Whether the line starts with #, % or //.
bool has_comment_mark(std::string_view line);
std::string lower_case(std::string_view text);

/// Cuts the first cell from `line`, and leaves the delimiter. The cell is trimmed and keeps its
/// quotes, inside which a delimiter does not count.
std::string_view take_cell(std::string_view& line, Delimiter delimiter);
/// All cells but the empty ones at the end. More than kMaxTableColumns are an error. Returns the
/// count with the empty ones.
std::size_t split_cells(std::string_view line, Delimiter delimiter, Cells& cells);

/// The length of the first record of `lines`, which end in a line feed. As in RFC 4180, a record
/// goes on where a quoted cell holds line breaks. A cell starts after any of `delimiters`. Empty if
/// such a cell is open at the end of `lines`, and more may follow.
std::optional<std::size_t> record_size(std::string_view lines, std::string_view delimiters,
                                       bool may_continue = false);
/// Whether the cell starts with a quote that nothing closes.
bool has_open_quote(std::string_view cell);

std::string_view unquoted(std::string_view cell);

/// Reads cells as names. Without --charset, a name that is not UTF-8 is read as Windows-1252, only
/// because the manual promises it. That garbles other charsets, so tell the user if has_guessed().
class NameDecoder {
 public:
  /// The cell in UTF-8, without its quotes. An error (format) if it is in neither charset, or
  /// has_open_quote().
  std::string name_in(std::string_view cell);
  bool has_guessed() const noexcept { return from_windows_1252_.has_value(); }

 private:
  std::optional<Utf8Converter> from_windows_1252_;
};

/// For ConvertSummary::assumed.
inline constexpr const char* kCharsetGuessNote =
    "names that are not UTF-8 are Windows-1252 (if they look wrong, give --charset)";

/// "commas", for messages.
std::string delimiter_name(Delimiter delimiter);

}  // namespace spmap::detail
