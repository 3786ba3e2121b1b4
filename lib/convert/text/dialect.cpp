// The rules of "What is guessed" in docs/tables.md. They look only at the head of a file, and
// refuse what could be read in two ways.

#include "convert/text/dialect.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <optional>
#include <set>

#include "convert/text/separators.hpp"
#include "convert/text/sparse_text.hpp"

namespace spmap::detail {
namespace {

/// "#DIV/0!", "#N/A" and the like, which a spreadsheet writes in the place of a number.
bool is_error_code(std::string_view cell) {
  cell = unquoted(cell);
  return cell.size() > 1 && cell[0] == '#' && cell[1] >= 'A' && cell[1] <= 'Z' &&
         (cell.ends_with('!') || cell.ends_with('?') || cell.starts_with("#N/"));
}

bool is_mark_of_missing(std::string_view cell) {
  constexpr std::string_view kMarks[] = {"", "-", "--", "?", ".", "none", "n.d.", "nd", "missing"};
  return std::ranges::count(kMarks, lower_case(unquoted(cell))) != 0;
}

/// In lower case, and without digits.
std::string letters_of(std::string_view cell) {
  std::string letters = lower_case(unquoted(cell));
  std::erase_if(letters, is_digit);
  return letters;
}

/// Whether the cell is what people call a column of ids: "user_id", "Country Name", "#OTU ID".
bool names_ids(std::string_view cell) {
  constexpr std::string_view kWords[] = {
      "id",       "name", "index",  "user",    "item",   "movie", "product",
      "customer", "gene", "otu",    "protein", "sample", "cell",  "node",
      "source",   "src",  "target", "dst",     "from",   "to",    "country"};
  std::string letters = letters_of(cell);
  std::erase_if(letters, [](char c) { return c < 'a' || c > 'z'; });
  std::string_view rest = letters;
  while (!rest.empty()) {
    const auto* word =
        std::ranges::find_if(kWords, [&](auto each) { return rest.starts_with(each); });
    if (word == std::end(kWords)) return false;
    rest.remove_prefix(word->size());
  }
  return !letters.empty();
}

bool are_distinct_counts(std::span<const std::string_view> cells) {
  std::set<std::int64_t> seen;
  return std::ranges::all_of(cells, [&](std::string_view cell) {
    const auto count = to_count(cell);
    return count && cell.find('.') == std::string_view::npos && seen.insert(*count).second;
  });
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
      : reader_(reader),
        head_(head),
        options_(options),
        lines_(head.lines),
        wants_header_(options.header) {
    if (lines_.empty()) {
      fail(ErrorCode::format, {.file = reader.name()}, "the file holds no data{}",
           head.comments.empty() ? "" : "; if its comments are data, give --no-comments");
    }
    if (has_matrix_market_banner(head) && !options.skip_lines) {
      fail(ErrorCode::format, {.file = reader.name()},
           "this is a Matrix Market file; give --from mtx");
    }
    dialect_.delimiter = find_delimiter(reader, head, options);
    if (!options.delimiter) assume("cells are separated by " + delimiter_name(dialect_.delimiter));
  }

  Dialect find() && {
    measure(body_of(head_));
    const std::size_t first = first_line_of_data();
    const std::optional<std::size_t> header = header_at_or_before(first);
    const std::size_t start = header == first ? first + 1 : first_row_from(first, header);
    dialect_.data = sample_of(lines_.subspan(std::max(start, first)));
    if (start > 0) dialect_.last_line_before_data = lines_[start - 1].last_number();
    note_titles(0, header.value_or(start));
    for (std::size_t i = header.value_or(start) + 1; i < start; ++i) {
      assume(fmt::format("line {} belongs to the header, as units do, and is left out",
                         lines_[i].number));
    }

    if (!dialect_.data.empty()) measure(dialect_.data);
    dialect_.mark = find_decimal_mark(reader_, dialect_.data, dialect_.delimiter, options_);
    if (dialect_.mark == DecimalMark::comma && !options_.decimal) assume(kDecimalCommaNote);
    if (header) {
      take_header(lines_[*header]);
    } else if (const auto comment = header_in_comment(start)) {
      take_header(*comment);
      if (!has_comment_mark(comment->text))
        assume("the header's comment mark is no part of its first name");
    } else if (options_.empty != EmptyCells::error) {
      dialect_.width = full_width_;
    }
    if (!wants_header_ && dialect_.header.empty()) {
      assume(dialect_.data.empty()
                 ? "there is no header"
                 : fmt::format("there is no header; if line {} is one, give --header",
                               dialect_.data[0].number));
    }
    find_text_columns();
    return std::move(dialect_);
  }

 private:
  /// Also leaves the line's cells in `cells_`.
  LineProfile look_at(const Line& line) {
    const std::size_t full_width = split_line(reader_, line, dialect_.delimiter, cells_);
    LineProfile profile = profile_of(cells_, DecimalMark::either);
    profile.full_width = full_width;
    return profile;
  }

  void assume(std::string phrase) { dialect_.assumed.push_back(std::move(phrase)); }

  void note_titles(std::size_t first, std::size_t end) {
    if (first < end) assume(title_phrase(lines_[first].number, lines_[end - 1].number));
  }

  /// Finds the usual width, and how many words a line of data has. Columns that are empty in all
  /// lines come from a delimiter at the end, unless the header names them.
  void measure(std::span<const Line> lines) {
    struct Votes {
      std::size_t count = 0;
      std::size_t width = 0;
    };
    std::map<std::size_t, Votes> by_full_width;
    std::size_t most_votes = 0;
    constexpr std::uint8_t kNumbers = 1;
    constexpr std::uint8_t kWords = 2;
    std::vector<std::uint8_t> kinds;  // Of each column.
    words_in_data_ = std::numeric_limits<std::size_t>::max();
    for (const Line& line : lines) {
      const LineProfile profile = look_at(line);
      if (options_.ids ? profile.width == 0 : profile.numbers == 0) continue;
      words_in_data_ = std::min(words_in_data_, profile.words);
      kinds.resize(std::max(kinds.size(), cells_.size()));
      for (std::size_t i = 0; i < cells_.size(); ++i) {
        if (!unquoted(cells_[i]).empty())
          kinds[i] |= is_value(cells_[i], DecimalMark::either) ? kNumbers : kWords;
      }
      Votes& votes = by_full_width[profile.full_width];
      votes.width = std::max(votes.width, profile.width);
      if (++votes.count > most_votes) {
        most_votes = votes.count;
        full_width_ = profile.full_width;
      }
    }
    if (most_votes == 0) return;
    dialect_.width = by_full_width[full_width_].width;
    // A column of words may have empty cells.
    kinds.resize(dialect_.width);
    words_in_data_ = std::max<std::size_t>(words_in_data_, std::ranges::count(kinds, kWords));
  }

  bool has_pairs_of_ids() const { return options_.ids && dialect_.width == 2; }

  /// Whether the line in `cells_` is an entry whatever its ids are: it is a pair, which may yet
  /// turn out to be the header, or has a value or the place for one.
  bool is_entry_of_ids(const LineProfile& line) const {
    if (!options_.ids || cells_.size() < 2) return false;
    if (cells_.size() != dialect_.width)
      return cells_.size() == 2 && line.full_width == full_width_;
    const auto is_number_cell = [](auto cell) { return is_value(cell, DecimalMark::either); };
    return cells_.size() == 2 || std::any_of(cells_.begin() + 2, cells_.end(), is_number_cell);
  }

  /// Without a value, only the likeness to the pairs below tells a pair of ids from a header.
  bool is_header_of_pairs(std::size_t first) {
    if (look_at(lines_[first]).words == 0) return false;
    const Cells pair = cells_;
    std::array<bool, 2> is_alike{};
    std::array<bool, 2> is_above_numbers{true, true};
    for (const Line& line : sample_of(lines_.subspan(first + 1))) {
      if (look_at(line).width != 2) continue;
      for (std::size_t i = 0; i < 2; ++i) {
        if (pair[i] == cells_[0] || pair[i] == cells_[1]) return false;
        is_alike[i] |= letters_of(pair[i]) == letters_of(cells_[i]);
        is_above_numbers[i] &= to_count(cells_[i]) && !to_count(pair[i]);
      }
    }
    if ((is_alike[0] && is_alike[1]) || first + 1 == lines_.size()) return false;
    if (is_above_numbers[0] || is_above_numbers[1] || std::ranges::all_of(pair, names_ids))
      return true;
    refuse_as_ambiguous(lines_[first], "may be a pair of ids");
  }

  // A line that may be damaged data counts as data, so that it is refused rather than skipped.
  std::size_t first_line_of_data() {
    bool is_below_names = false;
    for (std::size_t i = 0; i < lines_.size(); ++i) {
      const LineProfile line = look_at(lines_[i]);
      if (!cells_.empty() && has_open_quote(cells_.back())) {
        reader_.fail_at(lines_[i].number, "the quote in {} is not closed",
                        in_quotes(cells_.back()));
      }
      if (is_entry_of_ids(line)) return i;
      const bool is_missing_row =
          line.width > 1 && std::all_of(cells_.begin() + 1, cells_.end(), is_mark_of_missing);
      if (is_below_names && line.width > 1 && (options_.ids || is_missing_row)) return i;
      // Any number of kept columns, the last ones too, may have a word here and in few other rows.
      const bool fills_last_columns =
          !options_.keep.empty() && line.width > dialect_.width && line.full_width == full_width_;
      if ((line.width == dialect_.width && line.width != 0) || fills_last_columns) {
        const bool has_share_of_numbers =
            line.numbers > 0 &&
            (3 * line.numbers + words_in_data_ >= line.width || !options_.keep.empty());
        if (std::ranges::any_of(cells_, is_error_code) || (is_below_names && has_share_of_numbers))
          return i;
        is_below_names |= line.numbers == 0 && (options_.ids || !may_be_prose(lines_[i]));
      }
      if (line.numbers == 0) continue;
      if (line.words <= words_in_data_) return i;
      const bool reads_as_text = line.width == dialect_.width
                                     ? line.starts_with_word && line.words > line.numbers
                                     : line.starts_with_word || line.words > line.numbers;
      if (!reads_as_text) return i;
    }
    fail(ErrorCode::format, {.file = reader_.name()},
         "not a format that spmap reads: no line of numbers was found{}",
         look_at(lines_.back()).width == 2 && !options_.ids
             ? "; for pairs of ids give --from triplets --ids"
             : "");
  }

  /// Rows without any number may stand before line `first`. Unless the options say what empty cells
  /// mean, only those below a header count as rows.
  std::size_t first_row_from(std::size_t first, std::optional<std::size_t> header) {
    const bool allows_empty = options_.empty != EmptyCells::error;
    for (; first > (header ? *header + 1 : 0) && (header || allows_empty); --first) {
      const LineProfile above = look_at(lines_[first - 1]);
      if (above.full_width != full_width_ || above.words > words_in_data_) break;
    }
    return first;
  }

  std::optional<std::size_t> header_at_or_before(std::size_t first) {
    if (dialect_.width == 0) measure(lines_.subspan(first, 1));
    if (has_pairs_of_ids()) {
      if (header_in_comment(first)) return std::nullopt;
      return (wants_header_ ? *wants_header_ : is_header_of_pairs(first)) ? std::optional(first)
                                                                          : std::nullopt;
    }
    const bool is_header_itself = wants_header_ != false && has_numbers_as_names(first);
    if (is_header_itself) return first;
    for (std::size_t i = first; i-- > 0;) {
      if (!fits_as_header(lines_[i], lines_.subspan(first))) continue;
      if (wants_header_ != false) return top_of_header(i);
      reader_.fail_at(lines_[i].number, "{} is not a number, and --no-header was given",
                      in_quotes(cells_.back()));
    }
    if (header_in_comment(first)) return std::nullopt;
    if (wants_header_ == true) return first > 0 ? first - 1 : first;
    const LineProfile line = look_at(lines_[first]);
    if (!wants_header_ && line.width == dialect_.width && line.words > words_in_data_ &&
        !is_entry_of_ids(line) && std::ranges::none_of(cells_, is_error_code)) {
      refuse_as_ambiguous(lines_[first], "has both numbers and words");
    }
    return std::nullopt;
  }

  /// The line of names in a header that ends at line `last`. Lines of units may stand below it.
  std::size_t top_of_header(std::size_t last) {
    for (; last > 0 && lines_[last - 1].last_number() + 1 == lines_[last].number; --last) {
      const LineProfile above = look_at(lines_[last - 1]);
      const bool names_all = above.width == dialect_.width &&
                             above.words + (above.starts_empty ? 1 : 0) == above.width;
      if (!names_all || above.width == 1 || may_be_prose(lines_[last - 1])) break;
    }
    return last;
  }

  bool may_be_prose(const Line& line) const {
    const std::string after_word{dialect_.delimiter.mark, ' '};
    return dialect_.delimiter == kSpaces || line.text.find(after_word) != std::string_view::npos;
  }

  /// Whether line `first` is a header of numbers: ",0,1,2" as pandas writes it, "label,0,1,2" or
  /// "country,2019,2020,2021".
  bool has_numbers_as_names(std::size_t first) {
    if (first + 1 == lines_.size()) return false;
    if (first > 0) {
      const LineProfile above = look_at(lines_[first - 1]);
      if (above.numbers == 0 && above.words > 1 && above.width == dialect_.width &&
          !may_be_prose(lines_[first - 1]))
        return false;
    }
    if (is_named_by_options(lines_[first]) ||
        names_ids_and_counts(lines_[first], lines_[first + 1]))
      return true;
    const LineProfile next = look_at(lines_[first + 1]);
    const bool next_counts_up = next.words == 0 && start_of_run(cells_).has_value();
    const bool next_has_fractions = std::ranges::all_of(cells_, [](std::string_view cell) {
      return cell.find_first_of(".,") != std::string_view::npos ||
             !is_number(cell, DecimalMark::either);
    });
    const LineProfile line = look_at(lines_[first]);
    if (line.full_width != next.full_width && line.width != next.width) return false;
    if (std::ranges::any_of(cells_, is_error_code)) return false;
    const bool has_empty_corner = line.starts_empty && !next.starts_empty;
    if (has_empty_corner && (line.words > 0 || (first == 0 && next.starts_with_word))) return true;

    std::erase_if(cells_, [](auto cell) { return !is_number(cell, DecimalMark::either); });
    const auto start = start_of_run(cells_);
    if (has_empty_corner && first == 0 && !wants_header_) {
      if (start == 0) return true;
      refuse_as_ambiguous(lines_[first], "starts with an empty cell");
    }
    if (!start || cells_.size() < (start == 0 ? 2 : 3)) return false;
    if (first > 0 && fits_as_header(lines_[first - 1], lines_.subspan(first))) return false;
    if (line.words > next.words) return true;
    if (next_has_fractions && (start == 0 || line.words > 0)) return true;
    if (!wants_header_ && start == 0 && line.numbers >= 8 && !next_counts_up) {
      refuse_as_ambiguous(lines_[first], "counts up from 0, as the column names of pandas do");
    }
    return false;
  }

  /// Whether --label or its like takes a word of this line for a column's name.
  bool is_named_by_options(const Line& line) {
    std::vector<std::string> names = options_.drop_columns;
    std::ranges::copy(names_to_keep(options_), std::back_inserter(names));
    for (const auto& name : {options_.label, options_.id_column}) {
      if (name && name != "none") names.push_back(*name);
    }
    look_at(line);
    return std::ranges::any_of(cells_, [&](std::string_view cell) {
      return !to_count(cell) && std::ranges::count(names, unquoted(cell)) != 0;
    });
  }

  /// "gene,0,6,24" or "user,10,25,31", but not "user1,4,0,3" above "user2,5,1,0".
  bool names_ids_and_counts(const Line& line, const Line& next) {
    look_at(next);
    const std::string below = cells_.empty() ? "" : letters_of(cells_[0]);
    if (look_at(line).width != dialect_.width || options_.ids || !names_ids(cells_[0]) ||
        letters_of(cells_[0]) == below)
      return false;
    if (std::ranges::any_of(cells_[0], is_digit)) return false;
    const auto numbers =
        std::ranges::find_if(cells_, [](auto cell) { return to_count(cell).has_value(); });
    return cells_.end() - numbers > 2 && are_distinct_counts({numbers, cells_.end()});
  }

  bool fits_as_header(const Line& line, std::span<const Line> data) {
    look_at(data.front());
    const std::size_t data_width = cells_.size();
    const bool has_row_names = !is_value(cells_.front(), DecimalMark::either) ||
                               (cells_.front().starts_with('"') && !cells_.back().starts_with('"'));
    const LineProfile profile = look_at(line);
    if (profile.width == dialect_.width || profile.width == data_width) return true;
    if (profile.width == full_width_ && profile.words > 1) return true;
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
    const auto is_numbered = [](auto name) {
      return !name.empty() && is_digit(name.back()) && !to_count(name);
    };
    if (cells_.size() < 2 || first_column.size() < 2) return false;
    if (start != 0 && start != 1) {
      return are_distinct_counts(first_column) && std::ranges::all_of(cells_, is_numbered);
    }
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
    if (cells_.size() > dialect_.width && cells_.size() <= full_width_)
      dialect_.width = cells_.size();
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
    dialect_.header_line = line.number;
    dialect_.last_line_before_data = std::max(dialect_.last_line_before_data, line.last_number());
    if (!wants_header_) assume(fmt::format("line {} is a header", line.number));
  }

  /// The names in a comment right above line `first`: "# a,b,c", as numpy.savetxt writes a header.
  /// Between spaces any remark would pass for one, so there it takes --header.
  std::optional<Line> header_in_comment(std::size_t first) {
    if (wants_header_ == false || first == lines_.size()) return std::nullopt;
    const auto comment =
        std::ranges::find(head_.comments, lines_[first].number - 1, &Line::last_number);
    if (comment == head_.comments.end()) return std::nullopt;
    Line names{trimmed(comment->text), comment->number};
    // In "%male,%female" the mark belongs to the names.
    const std::string later_mark{dialect_.delimiter.mark, names.text.front()};
    const std::size_t marks = std::min(names.text.find_first_not_of("#%/"), names.text.size());
    const std::string_view rest = names.text.substr(marks);
    const bool is_whole_name = dialect_.delimiter != kSpaces &&
                               rest.starts_with(dialect_.delimiter.mark) &&
                               look_at(names).width == dialect_.width;
    if ((names.text.find(later_mark) == std::string_view::npos && !is_whole_name) ||
        rest.starts_with(' '))
      names.text = rest;
    const LineProfile profile = look_at(names);
    if (profile.words == 0) return std::nullopt;
    const bool are_all_known = std::ranges::all_of(cells_, names_ids);
    if (may_be_prose(*comment) && !wants_header_ && !(options_.ids && are_all_known))
      return std::nullopt;
    const bool has_names = wants_header_ ||
                           (has_pairs_of_ids() ? are_all_known : profile.words == profile.width) ||
                           names_ids_and_counts(names, lines_[first]);
    const bool fits = profile.width == dialect_.width || profile.width == full_width_;
    const bool is_header = has_names && fits && (profile.width > 1 || wants_header_);
    return is_header ? std::optional(names) : std::nullopt;
  }

  void find_text_columns() {
    std::vector<std::int16_t> lead_of_words(dialect_.width);
    dialect_.has_words.resize(dialect_.width);
    for (const Line& line : dialect_.data) {
      split_line(reader_, line, dialect_.delimiter, cells_);
      for (std::size_t i = 0; i < std::min(cells_.size(), dialect_.width); ++i) {
        if (unquoted(cells_[i]).empty()) continue;
        const bool is_word = !is_value(cells_[i], DecimalMark::either);
        lead_of_words[i] += is_word ? 1 : -1;
        if (is_word && !is_error_code(cells_[i])) dialect_.has_words[i] = true;
      }
    }
    for (const std::int16_t lead : lead_of_words) dialect_.is_text_column.push_back(lead > 0);
    dialect_.has_row_names |= dialect_.width > 1 && dialect_.is_text_column.front();
  }

  const TextReader& reader_;
  const TextHead& head_;
  const ConvertOptions& options_;
  std::span<const Line> lines_;
  std::optional<bool> wants_header_;
  Dialect dialect_;
  std::size_t words_in_data_ = 0;
  std::size_t full_width_ = 0;
  Cells cells_;
};

}  // namespace

std::size_t split_line(const TextReader& reader, const Line& line, Delimiter delimiter,
                       Cells& cells) {
  return reader.at_line(line.number, [&] { return split_cells(line.text, delimiter, cells); });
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

Dialect find_dialect(const TextReader& reader, const TextHead& head,
                     const ConvertOptions& options) {
  return DialectFinder(reader, head, options).find();
}

std::size_t Dialect::find_column(std::string_view option, std::string_view wanted,
                                 const TextReader& reader) const {
  // The header has lost its comment mark, which the user still sees in the file.
  if (!header.empty() && has_comment_mark(wanted) && trimmed(wanted.substr(1)) == header[0])
    return 0;
  const auto matches = std::ranges::count(header, wanted);
  if (matches == 1) {
    return static_cast<std::size_t>(std::ranges::find(header, wanted) - header.begin());
  }
  const auto number = to_count(wanted);
  if (number && static_cast<std::uint64_t>(*number) < width) {
    return static_cast<std::size_t>(*number);
  }
  std::string names;
  for (std::size_t i = 0; i < std::min<std::size_t>(header.size(), 12); ++i) {
    names += in_quotes(header[i]) + (i == 11 && header.size() > 12 ? ", ..., " : ", ");
  }
  fail(ErrorCode::format, {.file = reader.name()},
       "{} column is named {}; {} takes {}{}a number from 0 to {}",
       matches == 0 ? "no" : "more than one", in_quotes(wanted), option, names,
       names.empty() ? "" : "or ", width - 1);
}

std::string Dialect::column_phrase(std::size_t column) const {
  if (column >= header.size()) return fmt::format("column {}", column);
  return fmt::format("column {} ({})", column, in_quotes(header[column]));
}

std::string Dialect::column_argument(std::size_t column) const {
  const auto is_safe_in_shell = [](char c) {
    return is_digit(c) || ((c | ' ') >= 'a' && (c | ' ') <= 'z') || c == '_' || c == '.';
  };
  const bool has_plain_name = column < header.size() && !header[column].empty() &&
                              std::ranges::all_of(header[column], is_safe_in_shell) &&
                              std::ranges::count(header, header[column]) == 1;
  return has_plain_name ? header[column] : std::to_string(column);
}

void start_at_data(const Dialect& dialect, TextReader& reader) {
  reader.skip_through(dialect.last_line_before_data, dialect.header_line);
  reader.read_records(dialect.delimiter);
}

bool is_row_despite_mark(std::string_view record, FirstCell first, SkippedLines& skipped) {
  const std::string_view text = trimmed(record);
  const char after_mark = text.size() > 1 ? text[1] : ' ';
  const std::string_view word = text.substr(0, text.find_first_of(" \t,;|:"));
  const bool is_row = is_error_code(word) || (first == FirstCell::name && !is_blank(after_mark)) ||
                      (first == FirstCell::label && after_mark >= 'A' && after_mark <= 'Z');
  if (!is_row) skipped.add_comment(record);
  skipped.doubt(record, is_row ? "is a row, though it starts as a comment does"
                               : "is a comment, though it looks like a row, as later ones may; if "
                                 "they are rows, give --no-comments");
  return is_row;
}

std::string title_phrase(std::int64_t first_line, std::int64_t last_line) {
  if (first_line == last_line) return fmt::format("line {} is a title", first_line);
  return fmt::format("lines {} to {} are a title", first_line, last_line);
}

}  // namespace spmap::detail
