#include "convert/text/separators.hpp"

#include <algorithm>
#include <map>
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

/// Whether `delimiter` splits every line so that each comma lies within a number. Splitting
/// "Rex;north;dog;12,5" at its comma leaves fewer words, but would take 5 for the value.
bool leaves_only_decimal_commas(const TextReader& reader, std::span<const Line> body,
                                Delimiter delimiter) {
  const auto is_word_with_comma = [](std::string_view cell) {
    return cell.find(',') != std::string_view::npos && !is_number(cell, DecimalMark::comma);
  };
  Cells cells;
  return !body.empty() && std::ranges::all_of(body, [&](const Line& line) {
    return split_line(reader, line, delimiter, cells) > 1 &&
           std::ranges::none_of(cells, is_word_with_comma);
  });
}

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
  if (best != ',' || !least) return best;
  for (const Delimiter delimiter : {'\t', ';'}) {
    if (leaves_only_decimal_commas(reader, body, delimiter)) return delimiter;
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

/// Where columns of words are expected, a wrong delimiter leaves fewer of them, since it runs them
/// together. So this is the one that gives the most lines one width, and then the most numbers.
std::optional<Delimiter> find_delimiter_among_words(const TextReader& reader,
                                                    std::span<const Line> lines) {
  struct Votes {
    std::size_t lines = 0;
    std::size_t numbers = 0;
  };
  std::optional<Delimiter> best;
  Votes most;
  Cells cells;
  for (const Delimiter delimiter : kUsualMarks) {
    std::map<std::size_t, Votes> by_width;
    for (const Line& line : lines) {
      Votes& votes = by_width[split_line(reader, line, delimiter, cells)];
      ++votes.lines;
      votes.numbers += profile_of(cells, DecimalMark::either).numbers;
    }
    for (const auto& [width, votes] : by_width) {
      if (width < 2 || 2 * votes.lines <= lines.size() || 2 * votes.numbers < votes.lines) continue;
      if (std::pair(votes.lines, votes.numbers) <= std::pair(most.lines, most.numbers)) continue;
      best = delimiter;
      most = votes;
    }
  }
  return best;
}

Delimiter guess_delimiter(const TextReader& reader, const TextHead& head,
                          const ConvertOptions& options) {
  if (options.ids) return find_delimiter_of_ids(reader, body_of(head));
  const std::optional<Delimiter> regular =
      options.keep.empty() ? std::nullopt
                           : find_delimiter_among_words(reader, sample_of(head.lines));
  return regular ? *regular : find_delimiter_of_numbers(reader, body_of(head));
}

}  // namespace

Delimiter find_delimiter(const TextReader& reader, const TextHead& head,
                         const ConvertOptions& options) {
  Delimiter delimiter =
      options.delimiter ? *options.delimiter : guess_delimiter(reader, head, options);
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
