// Trims, splits and unquotes the cells of a line, as spreadsheets, R and pandas write them.

#include "convert/text/cells.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "convert/limits.hpp"
#include "core/fail.hpp"

namespace spmap::detail {
namespace {

// No-break space, zero-width space, form feed, and the end-of-file mark of DOS.
constexpr std::string_view kInvisibleMarks[] = {kByteOrderMark, "\xc2\xa0", "\xe2\x80\x8b", "\f",
                                                "\x1a"};

constexpr bool is_visible_ascii(char c) { return c > ' ' && c <= '~'; }

std::size_t blank_prefix(std::string_view text) {
  if (text.empty() || is_visible_ascii(text.front())) return 0;
  for (const std::string_view mark : kInvisibleMarks) {
    if (text.starts_with(mark)) return mark.size();
  }
  return is_blank(text.front()) ? 1 : 0;
}

std::size_t blank_suffix(std::string_view text) {
  if (text.empty() || is_visible_ascii(text.back())) return 0;
  for (const std::string_view mark : kInvisibleMarks) {
    if (text.ends_with(mark)) return mark.size();
  }
  return is_blank(text.back()) ? 1 : 0;
}

// The place after the quote that closes the one at the start, or npos. Two in a row stand for one.
std::size_t end_of_quoted(std::string_view text) {
  std::size_t place = 0;
  while (place < text.size() && text[place] == '"') {
    place = text.find('"', place + 1);
    if (place == std::string_view::npos) break;
    ++place;
  }
  return place;
}

// A quote inside a cell, as in 5" disk, is a character like any other.
bool starts_cell(std::string_view before, std::string_view delimiters) {
  while (!before.empty() && delimiters.find(before.back()) == std::string_view::npos) {
    const std::size_t blanks = blank_suffix(before);
    if (blanks == 0) return false;
    before.remove_suffix(blanks);
  }
  return true;
}

bool ends_cell(std::string_view after, std::string_view delimiters) {
  while (after.front() != '\n' && delimiters.find(after.front()) == std::string_view::npos) {
    const std::size_t blanks = blank_prefix(after);
    if (blanks == 0) return false;
    after.remove_prefix(blanks);
  }
  return true;
}

bool starts_inline_comment(std::string_view cell) { return cell == "%" || cell == "#"; }

// A comment in prose, whose quotes need not be in pairs.
bool is_remark(std::string_view line) {
  const std::string_view word = take_cell(line, kSpaces);
  return !word.empty() && word.find_first_not_of("#%/") == std::string_view::npos;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  while (const std::size_t count = blank_prefix(text)) text.remove_prefix(count);
  while (const std::size_t count = blank_suffix(text)) text.remove_suffix(count);
  return text;
}

bool has_comment_mark(std::string_view line) {
  line = trimmed(line);
  if (line.starts_with('"')) return line.starts_with("\"# ") || line.starts_with("\"%%");
  return line.starts_with('#') || line.starts_with('%') || line.starts_with("//");
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string_view take_cell(std::string_view& line, Delimiter delimiter) {
  const bool spaced = delimiter == kSpaces;
  while (const std::size_t count = blank_prefix(line)) {
    if (!spaced && line.front() == delimiter.mark) break;
    line.remove_prefix(count);
  }
  const auto is_end = [&](std::size_t place) {
    if (line[place] != delimiter.mark) return spaced && line[place] == '\t';
    return place + delimiter.size <= line.size() && delimiter.is_at(&line[place]);
  };
  std::size_t end = std::min(end_of_quoted(line), line.size());
  while (end < line.size() && !is_end(end)) ++end;
  const std::string_view cell = line.substr(0, end);
  line.remove_prefix(end);
  return trimmed(cell);
}

std::size_t split_cells(std::string_view line, Delimiter delimiter, Cells& cells) {
  cells.clear();
  for (;;) {
    const std::string_view cell = take_cell(line, delimiter);
    if (delimiter == kSpaces &&
        (cell.empty() || (delimiter.ends_at_comment && starts_inline_comment(cell))))
      break;
    if (cells.size() == kMaxTableColumns && !cell.empty()) {
      fail(ErrorCode::format, "the line is past the limit of {} columns", kMaxTableColumns);
    }
    if (cells.size() < kMaxTableColumns) cells.push_back(cell);
    if (line.empty()) break;
    line.remove_prefix(delimiter.size);
  }
  const std::size_t count = cells.size();
  while (!cells.empty() && unquoted(cells.back()).empty()) cells.pop_back();
  return count;
}

std::optional<std::size_t> record_size(std::string_view lines, std::string_view delimiters,
                                       bool may_continue) {
  std::size_t end = lines.find('\n');
  std::size_t quote = lines.substr(0, end).find('"');
  if (quote == std::string_view::npos || is_remark(lines.substr(0, end))) return end;
  for (; quote != std::string_view::npos; quote = lines.substr(0, end).find('"', quote)) {
    if (!starts_cell(lines.substr(0, quote), delimiters)) {
      ++quote;
      continue;
    }
    const std::size_t limit = std::max(kMaxBrokenCellBytes, end - quote);
    const std::size_t size = end_of_quoted(lines.substr(quote, limit));
    if (size == std::string_view::npos) {
      return may_continue && lines.size() - quote < limit ? std::nullopt : std::optional(end);
    }
    quote += size;
    if (quote <= end) continue;
    // The quote that was found opens another cell, so the first was a stray one.
    if (!ends_cell(lines.substr(quote), delimiters)) break;
    end = lines.find('\n', quote);
  }
  return end;
}

bool has_open_quote(std::string_view cell) { return end_of_quoted(cell) == std::string_view::npos; }

std::string_view unquoted(std::string_view cell) {
  const bool is_quoted = cell.size() >= 2 && cell.front() == cell.back() &&
                         (cell.front() == '"' || cell.front() == '\'');
  return is_quoted ? cell.substr(1, cell.size() - 2) : cell;
}

std::string NameDecoder::name_in(std::string_view cell) {
  if (has_open_quote(cell))
    fail(ErrorCode::format, "the quote in {} is not closed", in_quotes(cell));
  std::string_view text = unquoted(cell);
  const bool is_quoted = text.size() != cell.size() && cell.front() == '"';
  std::string name;
  if (is_utf8(text)) {
    name = text;
  } else {
    if (!from_windows_1252_) from_windows_1252_.emplace("WINDOWS-1252");
    if (from_windows_1252_->convert(text, name) != 0) {
      fail(ErrorCode::format,
           "the name {} is neither UTF-8 nor Windows-1252; name its charset with --charset",
           in_quotes(unquoted(cell)));
    }
  }
  if (is_quoted && name.find_first_of("\"\r") != std::string::npos) {
    boost::replace_all(name, "\"\"", "\"");
    boost::replace_all(name, "\r\n", "\n");
  }
  return name;
}

std::string delimiter_name(Delimiter delimiter) {
  switch (delimiter.mark) {  // clang-format off
    case kSpaces: return "spaces";
    case '\t': return "tabs";
    case ',': return "commas";
    case ';': return "semicolons";
    default: return in_quotes(std::string(delimiter.size, delimiter.mark));
  }  // clang-format on
}

}  // namespace spmap::detail
