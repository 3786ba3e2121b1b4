#include "convert/text/separators.hpp"

#include <algorithm>
#include <optional>

#include "convert/text/dialect.hpp"

namespace spmap::detail {
namespace {

/// "1,234" or "-12,345", which is a whole number in some places and a fraction in others.
bool may_be_thousands(std::string_view number) {
  if (number.starts_with('-') || number.starts_with('+')) number.remove_prefix(1);
  const std::size_t comma = number.find(',');
  return comma >= 1 && comma <= 3 && number.size() == comma + 4 && number.front() != '0' &&
         std::ranges::all_of(number.substr(comma + 1), is_digit);
}

/// Whether most lines lack the delimiter, and the words that it leaves. The least is the best.
using DelimiterCost = std::pair<bool, std::size_t>;

/// Empty if the delimiter does not split the lines at all.
std::optional<DelimiterCost> cost_of(const TextReader& reader, std::span<const Line> body,
                                     Delimiter delimiter) {
  std::size_t words = 0;
  std::size_t split_lines = 0;
  std::size_t whole_lines = 0;
  Cells cells;
  for (const Line& line : body) {
    if (delimiter != kSpaces && line.text.find(delimiter.mark) == std::string_view::npos) {
      ++whole_lines;
      continue;
    }
    const std::size_t full_width = split_line(reader, line, delimiter, cells);
    const LineProfile profile = profile_of(cells, DecimalMark::either);
    words += profile.words;
    split_lines += full_width > 1 && profile.numbers > 0 ? 1 : 0;
  }
  if (split_lines == 0) return std::nullopt;
  return DelimiterCost(whole_lines > split_lines, words + whole_lines);
}

constexpr Delimiter kUsualMarks[] = {'\t', ';', ',', '|', {':', 2}, kSpaces};

Delimiter find_delimiter_of_numbers(const TextReader& reader, std::span<const Line> body) {
  Delimiter best = ',';
  std::optional<DelimiterCost> least;
  for (const Delimiter delimiter : kUsualMarks) {
    const auto cost = cost_of(reader, body, delimiter);
    if (cost && (!least || *cost < *least)) {
      best = delimiter;
      least = cost;
    }
    if (least == DelimiterCost(false, 0)) break;
  }
  return best;
}

/// Ids are words, and may hold any mark. So this is the first that gives most lines a third cell,
/// or else two. Between spaces, that third cell must be a number.
Delimiter find_delimiter_of_ids(const TextReader& reader, std::span<const Line> body) {
  Cells cells;
  for (const std::size_t due : {3, 2}) {
    for (const Delimiter delimiter : kUsualMarks) {
      const auto is_split = [&](const Line& line) {
        if (split_line(reader, line, delimiter, cells) < due) return false;
        return delimiter != kSpaces ||
               (cells.size() > 2 && is_value(cells[2], DecimalMark::either));
      };
      if (2 * std::ranges::count_if(body, is_split) > std::ssize(body)) return delimiter;
    }
  }
  return kSpaces;
}

}  // namespace

Delimiter find_delimiter(const TextReader& reader, std::span<const Line> body,
                         const ConvertOptions& options) {
  const auto find = options.ids ? find_delimiter_of_ids : find_delimiter_of_numbers;
  Delimiter delimiter = options.delimiter ? *options.delimiter : find(reader, body);
  delimiter.ends_at_comment = options.comments && !options.ids;
  return delimiter;
}

DecimalMark find_decimal_mark(const TextReader& reader, std::span<const Line> lines,
                              Delimiter delimiter, const ConvertOptions& options) {
  if (options.decimal) return options.decimal == ',' ? DecimalMark::comma : DecimalMark::point;
  bool has_point = false;
  bool has_decimal_comma = false;
  std::optional<Line> doubtful;
  Cells cells;
  for (const Line& line : lines) {
    split_line(reader, line, delimiter, cells);
    for (const std::string_view cell : cells) {
      const std::size_t mark = cell.find_first_of(".,");
      if (mark == std::string_view::npos || !is_number(cell, DecimalMark::either)) continue;
      if (cell[mark] == '.') {
        has_point = true;
      } else if (!may_be_thousands(unquoted(cell))) {
        has_decimal_comma = true;
      } else if (!doubtful) {
        doubtful = Line{cell, line.number};
      }
    }
  }
  if (has_decimal_comma && (!has_point || delimiter == ';')) return DecimalMark::comma;
  if (has_point) return DecimalMark::point;
  // Semicolons are chosen where the comma is the decimal mark.
  if (delimiter == ';') return doubtful ? DecimalMark::comma : DecimalMark::either;
  if (!doubtful) return DecimalMark::point;
  reader.fail_at(doubtful->number,
                 "the comma in {} may mark thousands or a fraction; for a fraction give "
                 "--decimal , or else save the file without separators of thousands",
                 in_quotes(doubtful->text));
}

}  // namespace spmap::detail
