// Matrix Market files: the banner and the size line, and then the entries, with those that an array
// or a symmetry only implies.

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "convert/binary/tenx_files.hpp"
#include "convert/export/export.hpp"
#include "convert/format.hpp"
#include "convert/limits.hpp"
#include "convert/text/dialect.hpp"
#include "convert/text/entry_reader.hpp"
#include "convert/text/separators.hpp"

namespace spmap::detail {
namespace {

enum class Symmetry : std::uint8_t { general, symmetric, skew, hermitian };

struct MatrixMarketHeader {
  /// One size for a vector, two for a matrix.
  Shape shape;
  /// Every value is listed, column by column, without coordinates.
  bool is_array = false;
  DType dtype = DType::float64;
  std::size_t value_cells = 1;
  Symmetry symmetry = Symmetry::general;
  /// The lines of data.
  std::int64_t entries = 0;
  std::int64_t size_line = 0;
  char delimiter = kSpaces;
  DecimalMark mark = DecimalMark::point;
};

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

/// Consumes the lines up to the sizes.
MatrixMarketHeader read_matrix_market_header(TextReader& reader, const ImportJob& job) {
  ImportSink& sink = job.sink;
  const TextHead head = reader.head();
  if (const auto banner = find_banner(head)) {
    if (!head.lines.empty() && head.lines[0].number < banner->number) {
      sink.note_assumed(title_phrase(head.lines[0].number, banner->number - 1));
    }
    reader.skip_through(banner->number - 1);
  }
  std::optional<Line> line = reader.next_header_line(false);
  if (!line) fail(ErrorCode::format, {.file = reader.name()}, "the file holds no data");

  MatrixMarketHeader header;
  const std::size_t rank =
      reader.at_line(line->number, [&] { return parse_banner(line->text, header); });
  line = reader.next_header_line(true);
  if (!line) reader.fail_at(reader.line_number(), "the file ends before the size line");
  header.size_line = line->number;
  reader.at_line(line->number, [&] { parse_sizes(line->text, rank, header); });
  const TextHead body = reader.head();
  header.mark = find_decimal_mark(reader, sample_of(body.lines), header.delimiter, job.options);
  if (header.mark == DecimalMark::comma && !job.options.decimal)
    sink.note_assumed(kDecimalCommaNote);
  return header;
}

EntrySyntax entry_syntax_of(const MatrixMarketHeader& header, const ImportJob& job,
                            IndexBase base) {
  const bool is_integer = header.dtype == DType::int64 || header.dtype == DType::uint64;
  EntrySyntax syntax{
      .axes = {},
      .values = ValueParser(
          job.options.dtype.value_or(header.dtype), header.mark, "value",
          is_integer ? "; the banner says integer, and --dtype float64 overrules it" : ""),
      .value_cells = header.value_cells,
      .delimiter = header.delimiter,
      .declared_entries = header.entries};
  for (std::size_t axis = 0; !header.is_array && axis < header.shape.size(); ++axis) {
    syntax.axes.emplace_back(base, header.shape[axis], axis == 0 ? "row index" : "column index",
                             "the declared size");
  }
  return syntax;
}

/// Makes the entries that a file implies: the coordinates of an array, and the other triangle.
class EntryCompleter {
 public:
  EntryCompleter(const MatrixMarketHeader& header, const ValueParser& values,
                 const TextReader& reader)
      : header_(header), values_(values), reader_(reader), row_(top_of_column()) {
    complete_.rank = header.shape.size();
  }

  const Entries& complete(const Entries& listed, const LineOfEntry& line_of) {
    complete_.coordinates.reallocate(DType::int64, 4 * listed.count);
    coordinates_out_ = complete_.coordinates.as_mutable<std::int64_t>().data();
    values_out_ = values_.prepare(complete_.values, 2 * listed.count);
    sources_.clear();
    const auto coordinates = listed.coordinates.as<std::int64_t>();
    std::size_t entry = 0;
    try {
      for (; entry < listed.count; ++entry) {
        const std::byte* value = listed.values.data() + entry * values_.value_bytes();
        if (header_.is_array) {
          add_next_of_array(entry, value);
        } else {
          add_with_mirror(entry, coordinates[2 * entry], coordinates[2 * entry + 1], value);
        }
      }
    } catch (const Error& error) {
      reader_.fail_at(line_of(entry), "{}", error.cause());
    }
    complete_.count = sources_.size();
    return complete_;
  }

  /// The listed entry that a completed one comes from.
  std::size_t source_of(std::size_t entry) const { return sources_[entry]; }
  bool has_met_both_triangles() const { return has_upper_ && has_lower_; }

 private:
  std::int64_t top_of_column() const {
    if (header_.symmetry == Symmetry::general) return 0;
    return header_.symmetry == Symmetry::skew ? column_ + 1 : column_;
  }

  void add_next_of_array(std::size_t source, const std::byte* value) {
    if (!values_.is_zero(value)) add_with_mirror(source, row_, column_, value);
    if (++row_ == header_.shape[0]) {
      ++column_;
      row_ = top_of_column();
    }
  }

  void add_with_mirror(std::size_t source, std::int64_t row, std::int64_t column,
                       const std::byte* value) {
    add(source, row, column, value);
    if (header_.symmetry == Symmetry::general) return;
    if (row == column) {
      if (header_.symmetry != Symmetry::skew || values_.is_zero(value)) return;
      fail(ErrorCode::format, "the diagonal of a skew-symmetric matrix must be zero");
    }
    has_upper_ |= row < column;
    has_lower_ |= row > column;
    std::byte* mirrored = values_out_;
    add(source, column, row, value);  // NOLINT(readability-suspicious-call-argument): the mirror.
    if (header_.symmetry == Symmetry::skew) values_.negate(mirrored);
    if (header_.symmetry == Symmetry::hermitian) values_.conjugate(mirrored);
  }

  void add(std::size_t source, std::int64_t row, std::int64_t column, const std::byte* value) {
    coordinates_out_[0] = row;
    coordinates_out_[1] = column;
    coordinates_out_ += complete_.rank;
    std::memcpy(values_out_, value, values_.value_bytes());
    values_out_ += values_.value_bytes();
    sources_.push_back(static_cast<std::uint32_t>(source));
  }

  const MatrixMarketHeader& header_;
  const ValueParser& values_;
  const TextReader& reader_;
  std::int64_t column_ = 0;
  std::int64_t row_;
  bool has_upper_ = false;
  bool has_lower_ = false;
  Entries complete_;
  std::vector<std::uint32_t> sources_;
  std::int64_t* coordinates_out_ = nullptr;
  std::byte* values_out_ = nullptr;
};

void read_and_complete(const ImportJob& job, TextReader& reader, const MatrixMarketHeader& header,
                       const EntrySyntax& syntax) {
  EntryCompleter completer(header, syntax.values, reader);
  read_entries(job, reader, syntax, [&](const Entries& listed, const LineOfEntry& line_of) {
    deliver_entries(job.sink, syntax.values, completer.complete(listed, line_of),
                    [&](std::size_t entry) { return line_of(completer.source_of(entry)); });
  });
  if (completer.has_met_both_triangles()) {
    job.sink.note_assumed(
        "entries on both sides of the diagonal are mirrored, and summed where both are listed");
  }
}

}  // namespace

bool has_matrix_market_banner(const TextHead& head) { return find_banner(head).has_value(); }

void import_matrix_market(const ImportJob& job) {
  TextReader reader = open_entry_text(job);
  const MatrixMarketHeader header = read_matrix_market_header(reader, job);
  const IndexBase base = prescribed_base(job, 1);
  const EntrySyntax syntax = entry_syntax_of(header, job, base);
  const bool is_matrix = header.shape.size() == 2;
  if (is_matrix) {
    const std::int64_t rows = header.shape[job.options.transpose ? 1 : 0];
    reader.at_line(header.size_line, [&] { require_proportion(rows, header.entries); });
  }

  const bool is_complete = !header.is_array && header.symmetry == Symmetry::general;
  job.sink.begin({.schema = {{.name = std::string(kTensorField),
                              .dtype = syntax.values.dtype(),
                              .sample_shape = {header.shape.back()},
                              .index_base = base.base}},
                  .samples = is_matrix ? header.shape[0] : 1,
                  .unordered = true,
                  .has_sample_axis = is_matrix,
                  .may_be_in_row_order = is_matrix && is_complete,
                  .index_rule = base.rule});
  if (!is_complete) return read_and_complete(job, reader, header, syntax);
  read_entries(job, reader, syntax, [&](const Entries& entries, const LineOfEntry& line_of) {
    deliver_entries(job.sink, syntax.values, entries, line_of);
  });
}

Format matrix_market_format() {
  const auto detect = [](const TextHead& head, std::string_view extension) {
    if (has_matrix_market_banner(head)) return Evidence::certain;
    return extension == ".mtx" ? Evidence::likely : Evidence::none;
  };
  const auto import = [](const ImportJob& job) {
    import_matrix_market(job);
    if (!job.input.is_regular_file() || !has_tenx_names(job.input.path())) return;
    job.sink.note_left_out(
        "the names of genes and cells in the files beside it; to keep them, with a cell as a "
        "sample, give --from 10x");
  };
  return {.name = "mtx",
          .detect_text = detect,
          .import = import,
          .input_options = kIndexBaseOption | kTextOptions,
          .extensions = ".mtx .mm .mtx.gz",
          .write = export_matrix_market,
          .lists_entries_by_line = true};
}

}  // namespace spmap::detail
