#include "convert/text/matrix_market_header.hpp"

#include <algorithm>
#include <optional>
#include <string>

#include "convert/text/dialect.hpp"

namespace spmap::detail {
namespace {

struct ValueField {
  std::string_view name;
  DType dtype;
  std::size_t cells;
};

constexpr ValueField kValueFields[] = {
    {"real", DType::float64, 1},       {"double", DType::float64, 1},
    {"float", DType::float64, 1},      {"integer", DType::int64, 1},
    {"complex", DType::complex128, 2}, {"unsigned-integer", DType::uint64, 1},
    {"pattern", DType::float64, 0},
};

constexpr std::string_view kSymmetries[] = {"general", "symmetric", "skew-symmetric", "hermitian"};

/// The words after the percent signs, in lower case.
std::vector<std::string> banner_words(std::string_view line) {
  line = unquoted(trimmed(line.substr(0, 256)));
  line.remove_prefix(std::min(line.find_first_not_of('%'), line.size()));
  std::string spaced(line);
  std::ranges::replace_if(
      spaced, [](char c) { return c == ';' || c == ','; }, ' ');
  Cells cells;
  split_cells(spaced, kSpaces, cells);
  std::vector<std::string> words;
  for (const std::string_view cell : cells) words.push_back(lower_case(cell));
  return words;
}

bool is_banner(std::string_view line) {
  const std::vector<std::string> words = banner_words(line);
  if (words.size() >= 4 && (words[1] == "matrix" || words[1] == "vector") &&
      (words[2] == "coordinate" || words[2] == "array")) {
    return true;
  }
  return !words.empty() && words[0] == "matrixmarket" && trimmed(line).starts_with("%%");
}

std::optional<Line> find_banner(const TextHead& head) {
  const auto numbers = std::ranges::find_if(head.lines, [](const Line& line) {
    std::string_view text = line.text;
    return is_number(take_cell(text, kSpaces), DecimalMark::point);
  });
  std::optional<Line> banner;
  for (const std::vector<Line>* lines : {&head.comments, &head.lines}) {
    const auto found = std::ranges::find_if(*lines, is_banner, &Line::text);
    if (found != lines->end() && (!banner || found->number < banner->number)) banner = *found;
  }
  if (banner && numbers != head.lines.end() && numbers->number < banner->number) banner.reset();
  return banner;
}

/// Returns the rank.
std::size_t parse_banner(std::string_view line, MatrixMarketHeader& header) {
  std::vector<std::string> words = banner_words(line);
  if (words.size() == 4) words.emplace_back("general");
  if (words.empty() || words[0] != "matrixmarket" || words.size() != 5) {
    fail(ErrorCode::format,
         "{} is not a Matrix Market banner, such as "
         "\"%%MatrixMarket matrix coordinate real general\"",
         in_quotes(trimmed(line)));
  }
  const auto require = [&](bool holds, std::size_t word, const char* what, const char* known) {
    if (holds) return;
    fail(ErrorCode::format, "unknown {} {}; expected {}", what, in_quotes(words[word]), known);
  };
  require(words[1] == "matrix" || words[1] == "vector", 1, "object", "matrix or vector");
  require(words[2] == "coordinate" || words[2] == "array", 2, "layout", "coordinate or array");
  const auto* const field = std::ranges::find(kValueFields, words[3], &ValueField::name);
  require(field != std::end(kValueFields), 3, "field", "real, integer, complex or pattern");
  const auto* const symmetry = std::ranges::find(kSymmetries, words[4]);
  require(symmetry != std::end(kSymmetries), 4, "symmetry",
          "general, symmetric, skew-symmetric or hermitian");

  header.is_array = words[2] == "array";
  header.dtype = field->dtype;
  header.value_cells = field->cells;
  header.symmetry = static_cast<Symmetry>(symmetry - std::begin(kSymmetries));
  if (header.is_array && field->cells == 0) fail(ErrorCode::format, "an array cannot be a pattern");
  return words[1] == "vector" ? 1 : 2;
}

std::int64_t values_in_array(const MatrixMarketHeader& header) {
  const std::int64_t rows = header.shape[0];
  std::int64_t all = 0;
  if (__builtin_mul_overflow(rows, header.shape.size() == 2 ? header.shape[1] : 1, &all)) {
    fail(ErrorCode::format, "the number of values does not fit 63 bits");
  }
  if (header.symmetry == Symmetry::general) return all;
  return (all - rows) / 2 + (header.symmetry == Symmetry::skew ? 0 : rows);
}

/// Spaces, unless the file went through a spreadsheet.
char delimiter_of_sizes(std::string_view line) {
  Cells cells;
  for (const char delimiter : {';', ','}) {
    split_cells(line, delimiter, cells);
    const auto is_count = [](std::string_view cell) { return to_count(cell).has_value(); };
    if (cells.size() > 1 && std::ranges::all_of(cells, is_count)) return delimiter;
  }
  return kSpaces;
}

void parse_sizes(std::string_view line, std::size_t rank, MatrixMarketHeader& header) {
  header.delimiter = delimiter_of_sizes(line);
  Cells cells;
  split_cells(line, header.delimiter, cells);
  const std::size_t due = rank + (header.is_array ? 0 : 1);
  if (cells.size() != due) {
    fail(ErrorCode::format, "the size line {} has {} numbers where {} are due",
         in_quotes(trimmed(line)), cells.size(), due);
  }
  header.shape = {parse_count(cells[0], "row count")};
  if (rank == 2) header.shape.push_back(parse_count(cells[1], "column count"));
  if (header.symmetry != Symmetry::general && (rank != 2 || header.shape[0] != header.shape[1])) {
    fail(ErrorCode::format, "a {} matrix must be square, but its shape is {}",
         kSymmetries[static_cast<std::size_t>(header.symmetry)], shape_text(header.shape));
  }
  header.entries =
      header.is_array ? values_in_array(header) : parse_count(cells.back(), "entry count");
}

}  // namespace

bool has_matrix_market_banner(const TextHead& head) { return find_banner(head).has_value(); }

MatrixMarketHeader read_matrix_market_header(TextReader& reader, ImportSink& sink) {
  const TextHead head = reader.head();
  if (const auto banner = find_banner(head)) {
    if (!head.lines.empty() && head.lines[0].number < banner->number) {
      sink.note_assumed(title_phrase(head.lines[0].number, banner->number - 1));
    }
    reader.skip_through(banner->number - 1);
  }
  std::optional<Line> line = reader.next_line();
  while (line && trimmed(line->text).empty()) line = reader.next_line();
  if (!line) fail(ErrorCode::format, "{}: the file holds no data", reader.name());

  MatrixMarketHeader header;
  const std::size_t rank =
      reader.at_line(line->number, [&] { return parse_banner(line->text, header); });
  do {
    line = reader.next_line();
    if (!line) reader.fail_at(reader.line_number(), "the file ends before the size line");
  } while (trimmed(line->text).empty() || is_comment(line->text));
  header.size_line = line->number;
  reader.at_line(line->number, [&] { parse_sizes(line->text, rank, header); });
  const TextHead body = reader.head();
  header.mark = find_decimal_mark(reader, sample_of(body.lines), header.delimiter);
  if (header.mark == DecimalMark::comma) sink.note_assumed("the comma is the decimal mark");
  return header;
}

}  // namespace spmap::detail
