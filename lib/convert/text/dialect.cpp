// The rules of "Detection" in docs/formats.md. They look only at the head of a file, and refuse
// what could be read in two ways.

#include "convert/text/dialect.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>

#include "convert/text/sparse_text.hpp"

namespace spmap::detail {
namespace {

/// "1,234" or "-12,345", which is a whole number in some places and a fraction in others.
bool may_be_thousands(std::string_view number) {
  if (number.starts_with('-') || number.starts_with('+')) number.remove_prefix(1);
  const std::size_t comma = number.find(',');
  return comma >= 1 && comma <= 3 && number.size() == comma + 4 && number.front() != '0' &&
         std::ranges::all_of(number.substr(comma + 1), is_digit);
}

/// Empty if the delimiter does not split the lines at all.
std::optional<std::size_t> words_when_split(const TextReader& reader, std::span<const Line> body,
                                            char delimiter) {
  std::size_t words = 0;
  std::size_t split_lines = 0;
  Cells cells;
  for (const Line& line : body) {
    if (delimiter != kSpaces && line.text.find(delimiter) == std::string_view::npos) {
      ++words;
      continue;
    }
    split_line(reader, line, delimiter, cells);
    const LineProfile profile = profile_of(cells, DecimalMark::either);
    words += profile.words;
    split_lines += profile.width > 1 && profile.numbers > 0 ? 1 : 0;
  }
  return split_lines == 0 ? std::nullopt : std::optional(words);
}

/// The first of the cells if they count up by one, as default column names and years do.
std::optional<std::int64_t> start_of_run(std::span<const std::string_view> cells) {
  const auto start = cells.empty() ? std::nullopt : to_count(cells.front());
  for (std::size_t i = 0; start && i < cells.size(); ++i) {
    const auto count = to_count(cells[i]);
    if (!count || *count - *start != static_cast<std::int64_t>(i)) return std::nullopt;
    if (cells[i].find('.') != std::string_view::npos) return std::nullopt;
  }
  return start;
}

class DialectFinder {
 public:
  DialectFinder(const TextReader& reader, const TextHead& head, const ConvertOptions& options)
      : reader_(reader), head_(head), lines_(head.lines), wants_header_(options.header) {
    if (lines_.empty()) fail(ErrorCode::format, {.file = reader.name()}, "the file holds no data");
    if (has_matrix_market_banner(head) && !options.skip_lines) {
      fail(ErrorCode::format, {.file = reader.name()},
           "this is a Matrix Market file; give --from mtx");
    }
    dialect_.delimiter =
        options.delimiter ? *options.delimiter : find_delimiter(reader, body_of(head));
    if (!options.delimiter) assume("cells are separated by " + delimiter_name(dialect_.delimiter));
  }

  Dialect find() && {
    measure(body_of(head_));
    const std::size_t first = first_line_of_data();
    const std::optional<std::size_t> header = header_at_or_before(first);
    const std::size_t start = header == first ? first + 1 : first;
    dialect_.data = sample_of(lines_.subspan(start));
    if (start > 0) dialect_.last_line_before_data = lines_[start - 1].number;
    note_titles(0, header.value_or(start));
    if (header) note_titles(*header + 1, start);

    if (!dialect_.data.empty()) measure(dialect_.data);
    dialect_.mark = find_decimal_mark(reader_, dialect_.data, dialect_.delimiter);
    if (dialect_.mark == DecimalMark::comma) assume("the comma is the decimal mark");
    if (header) take_header(lines_[*header]);
    if (!header && wants_header_ != false) take_header_from_comment(lines_[first].number);
    if (!wants_header_ && dialect_.header.empty()) assume("there is no header");
    find_text_columns();
    return std::move(dialect_);
  }

 private:
  /// Also leaves the line's cells in `cells_`.
  LineProfile look_at(const Line& line) {
    split_line(reader_, line, dialect_.delimiter, cells_);
    return profile_of(cells_, DecimalMark::either);
  }

  void assume(std::string phrase) { dialect_.assumed.push_back(std::move(phrase)); }

  void note_titles(std::size_t first, std::size_t end) {
    if (first < end) assume(title_phrase(lines_[first].number, lines_[end - 1].number));
  }

  /// Finds the usual width, and how many words a line of data has.
  void measure(std::span<const Line> lines) {
    std::map<std::size_t, std::size_t> votes;
    std::size_t most_votes = 0;
    words_in_data_ = std::numeric_limits<std::size_t>::max();
    for (const Line& line : lines) {
      const LineProfile profile = look_at(line);
      if (profile.numbers == 0) continue;
      words_in_data_ = std::min(words_in_data_, profile.words);
      if (++votes[profile.width] > most_votes) {
        most_votes = votes[profile.width];
        dialect_.width = profile.width;
      }
    }
  }

  // A line that may be damaged data counts as data, so that it is refused rather than skipped.
  std::size_t first_line_of_data() {
    for (std::size_t i = 0; i < lines_.size(); ++i) {
      const LineProfile line = look_at(lines_[i]);
      if (!cells_.empty() && cells_.back().starts_with('"') &&
          count_of('"', cells_.back()) % 2 == 1) {
        reader_.fail_at(lines_[i].number, "a quote is not closed; a cell cannot span lines");
      }
      if (line.numbers == 0) continue;
      if (line.words <= words_in_data_) return i;
      const bool reads_as_text = line.width == dialect_.width
                                     ? line.starts_with_word && line.words > line.numbers
                                     : line.starts_with_word || line.words > line.numbers;
      if (!reads_as_text) return i;
    }
    fail(ErrorCode::format, {.file = reader_.name()},
         "not a format that spmap reads: no line of numbers was found");
  }

  std::optional<std::size_t> header_at_or_before(std::size_t first) {
    if (dialect_.width == 0) measure(lines_.subspan(first, 1));
    const bool is_header_itself = wants_header_ != false && has_numbers_as_names(first);
    if (is_header_itself) return first;
    for (std::size_t i = first; i-- > 0;) {
      if (!fits_as_header(lines_[i], lines_.subspan(first))) continue;
      if (wants_header_ != false) return top_of_header(i);
      reader_.fail_at(lines_[i].number, "{} is not a number, and --no-header was given",
                      in_quotes(cells_.back()));
    }
    if (wants_header_ == true) return first > 0 ? first - 1 : first;
    const LineProfile line = look_at(lines_[first]);
    if (!wants_header_ && line.width == dialect_.width && line.words > words_in_data_) {
      refuse_as_ambiguous(lines_[first], "has both numbers and words");
    }
    return std::nullopt;
  }

  /// The line of names in a header that ends at line `last`. Lines of units may stand below it.
  std::size_t top_of_header(std::size_t last) {
    for (; last > 0 && lines_[last - 1].number + 1 == lines_[last].number; --last) {
      const LineProfile above = look_at(lines_[last - 1]);
      const bool names_all = above.width == dialect_.width &&
                             above.words + (above.starts_empty ? 1 : 0) == above.width;
      if (!names_all || above.width == 1 || may_be_prose(lines_[last - 1])) break;
    }
    return last;
  }

  bool may_be_prose(const Line& line) const {
    const std::string after_word{dialect_.delimiter, ' '};
    return dialect_.delimiter == kSpaces || line.text.find(after_word) != std::string_view::npos;
  }

  /// Whether line `first` is a header of numbers: ",0,1,2" as pandas writes it, "label,0,1,2" or
  /// "country,2019,2020,2021".
  bool has_numbers_as_names(std::size_t first) {
    if (first + 1 == lines_.size()) return false;
    const LineProfile next = look_at(lines_[first + 1]);
    const bool next_counts_up = next.words == 0 && start_of_run(cells_).has_value();
    const bool next_has_fractions = std::ranges::all_of(cells_, [](std::string_view cell) {
      return cell.find_first_of(".,") != std::string_view::npos ||
             !is_number(cell, DecimalMark::either);
    });
    const LineProfile line = look_at(lines_[first]);
    if (line.width != next.width) return false;
    const bool has_empty_corner = line.starts_empty && !next.starts_empty;
    if (has_empty_corner && (line.words > 0 || (first == 0 && next.starts_with_word))) return true;

    std::erase_if(cells_, [](auto cell) { return !is_number(cell, DecimalMark::either); });
    const auto start = start_of_run(cells_);
    if (has_empty_corner && first == 0 && !wants_header_) {
      if (start == 0) return true;
      refuse_as_ambiguous(lines_[first], "starts with an empty cell");
    }
    if (!start || cells_.size() < (start == 0 ? 2 : 3)) return false;
    if (line.words > next.words) return true;
    if (first > 0 && fits_as_header(lines_[first - 1], lines_.subspan(first))) return false;
    if (next_has_fractions && (start == 0 || line.words > 0)) return true;
    if (!wants_header_ && start == 0 && line.numbers >= 8 && !next_counts_up) {
      refuse_as_ambiguous(lines_[first], "counts up from 0, as the column names of pandas do");
    }
    return false;
  }

  bool fits_as_header(const Line& line, std::span<const Line> data) {
    look_at(data.front());
    const std::size_t data_width = cells_.size();
    const bool has_row_names = !is_value(cells_.front(), DecimalMark::either) ||
                               (cells_.front().starts_with('"') && !cells_.back().starts_with('"'));
    const LineProfile profile = look_at(line);
    if (profile.width == dialect_.width || profile.width == data_width) return true;
    if (profile.width == 1 && data_width > 2) return false;
    // R leaves out the name of the row names.
    if (profile.width + 1 == data_width && (has_row_names || names_numbered_rows(line, data))) {
      return true;
    }
    return profile.words > data_width && !may_be_prose(line);  // Whole columns are missing.
  }

  /// Whether the line in `cells_` names all but a column that counts the rows, as pandas and R
  /// write it. Between spaces, a title above coordinates could look the same.
  bool names_numbered_rows(const Line& line, std::span<const Line> data) const {
    Cells first_column;
    for (const Line& row : sample_of(data)) {
      std::string_view text = row.text;
      first_column.push_back(take_cell(text, dialect_.delimiter));
    }
    const std::int64_t start = start_of_run(first_column).value_or(-1);
    if (cells_.size() < 2 || first_column.size() < 2 || (start != 0 && start != 1)) return false;
    const auto is_numbered = [](auto name) { return !name.empty() && is_digit(name.back()); };
    return !may_be_prose(line) || (start == 0 && is_blank(line.text.front())) ||
           std::ranges::all_of(cells_, is_numbered);
  }

  [[noreturn]] void refuse_as_ambiguous(const Line& line, std::string_view reason) const {
    reader_.fail_at(line.number,
                    "{} {}; give --header if it names the columns, or --no-header if it is data",
                    in_quotes(trimmed(line.text)), reason);
  }

  void take_header(const Line& line) {
    look_at(line);
    if (cells_.size() + 1 == dialect_.width) cells_.insert(cells_.begin(), "");
    if (cells_.size() != dialect_.width) {
      reader_.fail_at(line.number, "the header has {} names, but the lines below have {} cells",
                      cells_.size(), dialect_.width);
    }
    NameDecoder names;
    reader_.at_line(line.number, [&] {
      for (const std::string_view cell : cells_) dialect_.header.push_back(names.name_in(cell));
    });
    if (names.has_guessed()) assume(kCharsetGuessNote);
    const std::string& corner = dialect_.header.front();
    dialect_.has_row_names = dialect_.width > 1 && (corner.empty() || corner == "Unnamed: 0");
    if (!wants_header_) assume(fmt::format("line {} is a header", line.number));
  }

  /// "# a,b,c", as numpy.savetxt writes a header. Between spaces, any remark would pass for one.
  void take_header_from_comment(std::int64_t first_line) {
    const auto comment = std::ranges::find(head_.comments, first_line - 1, &Line::number);
    if (comment == head_.comments.end() || may_be_prose(*comment)) return;
    const Line names{trimmed(comment->text).substr(1), comment->number};
    const LineProfile profile = look_at(names);

    if (profile.words == dialect_.width && profile.width == dialect_.width && profile.width > 1) {
      take_header(names);
    }
  }

  void find_text_columns() {
    std::vector<std::int16_t> lead_of_words(dialect_.width);
    for (const Line& line : dialect_.data) {
      split_line(reader_, line, dialect_.delimiter, cells_);
      for (std::size_t i = 0; i < std::min(cells_.size(), dialect_.width); ++i) {
        if (unquoted(cells_[i]).empty()) continue;
        lead_of_words[i] += is_value(cells_[i], DecimalMark::either) ? -1 : 1;
      }
    }
    for (const std::int16_t lead : lead_of_words) dialect_.is_text_column.push_back(lead > 0);
    dialect_.has_row_names |= dialect_.width > 1 && dialect_.is_text_column.front();
  }

  const TextReader& reader_;
  const TextHead& head_;
  std::span<const Line> lines_;
  std::optional<bool> wants_header_;
  Dialect dialect_;
  std::size_t words_in_data_ = 0;
  Cells cells_;
};

}  // namespace

void split_line(const TextReader& reader, const Line& line, char delimiter, Cells& cells) {
  reader.at_line(line.number, [&] { split_cells(line.text, delimiter, cells); });
}

LineProfile profile_of(const Cells& cells, DecimalMark mark) {
  LineProfile profile{.width = cells.size()};
  for (const std::string_view& cell : cells) {
    const bool is_first = &cell == cells.data();
    if (unquoted(cell).empty()) {
      profile.starts_empty |= is_first;
    } else if (is_value(cell, mark)) {
      ++profile.numbers;
    } else {
      ++profile.words;
      profile.starts_with_word |= is_first;
    }
  }
  return profile;
}

std::span<const Line> sample_of(std::span<const Line> lines) {
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < lines.size() && bytes < (64U << 10U); ++count) {
    bytes += lines[count].text.size();
  }
  return lines.first(count);
}

std::span<const Line> body_of(const TextHead& head) {
  const std::size_t count = head.lines.size();
  return sample_of(std::span(head.lines).subspan(count < 2 ? 0 : (count + 1) / 2));
}

char find_delimiter(const TextReader& reader, std::span<const Line> body) {
  char best = ',';
  std::size_t fewest = std::numeric_limits<std::size_t>::max();
  for (const char delimiter : {'\t', ';', ',', '|', kSpaces}) {
    const auto words = words_when_split(reader, body, delimiter);
    if (words && *words < fewest) {
      best = delimiter;
      fewest = *words;
    }
    if (fewest == 0) break;
  }
  return best;
}

DecimalMark find_decimal_mark(const TextReader& reader, std::span<const Line> lines,
                              char delimiter) {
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
                 "the comma in {} may mark thousands or a fraction; save the file without "
                 "separators of thousands, or with decimal points",
                 in_quotes(doubtful->text));
}

Dialect find_dialect(const TextReader& reader, const TextHead& head,
                     const ConvertOptions& options) {
  return DialectFinder(reader, head, options).find();
}

bool is_row_despite_comment_mark(std::string_view line, const Dialect& dialect) {
  Cells cells;
  split_cells(line, dialect.delimiter, cells);
  if (cells.size() != dialect.width || cells.front().size() < 2) return false;
  const char after_mark = cells.front()[1];
  if (is_blank(after_mark) || profile_of(cells, dialect.mark).numbers + 2 < cells.size()) {
    return false;
  }
  const bool is_error_code = after_mark >= 'A' && after_mark <= 'Z';
  return (dialect.has_row_names || is_error_code) && is_value(cells.back(), dialect.mark);
}

std::string title_phrase(std::int64_t first_line, std::int64_t last_line) {
  if (first_line == last_line) return fmt::format("line {} is a title", first_line);
  return fmt::format("lines {} to {} are a title", first_line, last_line);
}

}  // namespace spmap::detail
