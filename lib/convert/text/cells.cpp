// Trims, splits and unquotes the cells of a line, as spreadsheets, R and pandas write them.

#include "convert/text/cells.hpp"

#include <algorithm>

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

// The place after the quote that closes the one at the start; two in a row stand for one.
std::size_t end_of_quoted(std::string_view text) {
  std::size_t place = 0;
  while (place < text.size() && text[place] == '"') {
    place = std::min(text.find('"', place + 1), text.size() - 1) + 1;
  }
  return place;
}

bool starts_inline_comment(std::string_view cell) { return cell == "%" || cell == "#"; }

}  // namespace

std::string_view trimmed(std::string_view text) {
  while (const std::size_t count = blank_prefix(text)) text.remove_prefix(count);
  while (const std::size_t count = blank_suffix(text)) text.remove_suffix(count);
  return text;
}

bool is_comment(std::string_view line) {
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

std::string_view take_cell(std::string_view& line, char delimiter) {
  const bool spaced = delimiter == kSpaces;
  while (const std::size_t count = blank_prefix(line)) {
    if (!spaced && line.front() == delimiter) break;
    line.remove_prefix(count);
  }
  std::size_t end = end_of_quoted(line);
  while (end < line.size() && line[end] != delimiter && !(spaced && line[end] == '\t')) ++end;
  const std::string_view cell = line.substr(0, end);
  line.remove_prefix(end);
  return trimmed(cell);
}

void split_cells(std::string_view line, char delimiter, Cells& cells) {
  cells.clear();
  for (;;) {
    const std::string_view cell = take_cell(line, delimiter);
    if (delimiter == kSpaces && starts_inline_comment(cell)) break;
    if (cells.size() == kMaxTableColumns && !cell.empty()) {
      fail(ErrorCode::format, "the line is past the limit of {} columns", kMaxTableColumns);
    }
    if (cells.size() < kMaxTableColumns) cells.push_back(cell);
    if (line.empty()) break;
    line.remove_prefix(1);
  }
  while (!cells.empty() && unquoted(cells.back()).empty()) cells.pop_back();
}

std::string_view unquoted(std::string_view cell) {
  const bool is_quoted = cell.size() >= 2 && cell.front() == cell.back() &&
                         (cell.front() == '"' || cell.front() == '\'');
  return is_quoted ? cell.substr(1, cell.size() - 2) : cell;
}

std::string NameDecoder::name_in(std::string_view cell) {
  std::string_view text = unquoted(cell);
  const bool has_doubled_quotes = text.size() != cell.size() && cell.front() == '"';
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
  if (has_doubled_quotes) {
    std::size_t kept = 0;
    for (std::size_t i = 0; i < name.size(); ++i) {
      name[kept++] = name[i];
      if (name[i] == '"' && name[i + 1] == '"') ++i;
    }
    name.resize(kept);
  }
  return name;
}

std::string delimiter_name(char delimiter) {
  switch (delimiter) {  // clang-format off
    case kSpaces: return "spaces";
    case '\t': return "tabs";
    case ',': return "commas";
    case ';': return "semicolons";
    default: return in_quotes({&delimiter, 1});
  }  // clang-format on
}

}  // namespace spmap::detail
