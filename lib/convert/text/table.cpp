// Tables (CSV, TSV and the like): a dense sample on each line, perhaps with its name and its label.
// The zeros are dropped as the lines are parsed.

#include <algorithm>
#include <bit>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "convert/format.hpp"
#include "convert/limits.hpp"
#include "convert/text/cells.hpp"
#include "convert/text/dialect.hpp"
#include "convert/text/sparse_text.hpp"

namespace spmap::detail {
namespace {

struct TableSyntax {
  Dialect dialect;
  ValueParser values;
  std::optional<std::size_t> label_column;
  bool has_text_labels = false;

  bool is_name_column(std::size_t column) const { return column == 0 && dialect.has_row_names; }
  bool is_value_column(std::size_t column) const {
    return !is_name_column(column) && column != label_column;
  }
  std::size_t value_columns() const {
    return dialect.width - (dialect.has_row_names ? 1 : 0) - (label_column ? 1 : 0);
  }
  /// "column 3 ('age')", from 0 as --label counts.
  std::string column_phrase(std::size_t column) const;
};

/// The rows of one chunk of a table, without their zeros.
class TableRows {
 public:
  TableRows(const TextReader& reader, const TableSyntax& syntax);

  void parse(const TextChunk& chunk);

  const SparseRows& entries() const { return entries_; }
  /// Cells of the chunk, one for each row, if the table has such a column.
  const Cells& names() const { return names_; }
  const Cells& text_labels() const { return text_labels_; }
  const std::vector<double>& number_labels() const { return number_labels_; }

 private:
  struct Row {
    SparseRows::Cursor cursor;
    std::int64_t next_index = 0;
    std::string_view name{};
    std::string_view label{};
  };

  bool scan_line(std::string_view line, Row& row) const;
  const char* scan_values(const char* place, const char* end, std::size_t count, Row& row) const;
  bool parse_line(std::string_view line, Row& row);
  void parse_value(std::size_t column, Row& row) const;
  void add(const Row& row);

  const TextReader& reader_;
  const TableSyntax& syntax_;
  ValueParser label_parser_;
  SparseRows entries_;
  Cells names_;
  Cells text_labels_;
  std::vector<double> number_labels_;
  Cells cells_;
};

std::string TableSyntax::column_phrase(std::size_t column) const {
  if (dialect.header.empty()) return fmt::format("column {}", column);
  return fmt::format("column {} ({})", column, in_quotes(dialect.header[column]));
}

TableRows::TableRows(const TextReader& reader, const TableSyntax& syntax)
    : reader_(reader),
      syntax_(syntax),
      label_parser_(DType::float64, syntax.dialect.mark, "label"),
      entries_(syntax.values) {}

void TableRows::parse(const TextChunk& chunk) {
  // A cell and its delimiter take two bytes or more.
  entries_.reset(std::min(chunk.text.size() / 2 + 1, chunk.lines * syntax_.value_columns()));
  names_.clear();
  text_labels_.clear();
  number_labels_.clear();
  reader_.parse_lines(chunk, [&](const char* start) {
    const std::string_view line = line_from(start, chunk);
    Row row{entries_.cursor()};
    if (scan_line(line, row)) {
      add(row);
    } else if (row = Row{entries_.cursor()}; parse_line(line, row)) {
      add(row);
    }
    return start + line.size() + 1;
  });
}

/// The fast path, for a line whose values are plain numbers.
bool TableRows::scan_line(std::string_view line, Row& row) const {
  const Dialect& dialect = syntax_.dialect;
  const char* place = line.data();
  const char* const end = place + line.size();
  if (!syntax_.is_value_column(0) && is_comment(line)) return false;
  for (std::size_t column = 0; column < dialect.width;) {
    if (column > 0 && *place++ != dialect.delimiter) return false;
    if (syntax_.is_value_column(column)) {
      const std::size_t stop =
          syntax_.label_column > column ? *syntax_.label_column : dialect.width;
      place = scan_values(place, end, stop - column, row);
      if (place == nullptr) return false;
      column = stop;
    } else {
      std::string_view rest(place, end);
      std::string_view& cell = syntax_.is_name_column(column) ? row.name : row.label;
      cell = take_cell(rest, dialect.delimiter);
      if (cell.empty()) return false;
      place = rest.data();
      ++column;
    }
  }
  return after_line_end(place) != nullptr;
}

/// Reads `count` values with delimiters between them. Returns the end of the last one, or null.
const char* TableRows::scan_values(const char* place, const char* end, std::size_t count,
                                   Row& row) const {
  const ValueParser values = syntax_.values;
  const char delimiter = syntax_.dialect.delimiter;
  const std::uint64_t four_zeros =
      0x0001000100010001U *
      ('0' | static_cast<unsigned>(static_cast<std::uint8_t>(delimiter)) << 8U);
  auto [index, value] = row.cursor;
  std::int64_t next = row.next_index;
  const std::int64_t last = next + static_cast<std::int64_t>(count) - 1;
  for (;; ++next) {
    while (last - next >= 4) {
      const auto zeros =
          static_cast<unsigned>(std::countr_zero(load_word(place) ^ four_zeros)) / 16;
      place += std::size_t{2} * zeros;
      next += zeros;
      if (zeros < 4) break;
    }
    while (*place == ' ') ++place;
    place = values.scan(place, end, value);
    if (place == nullptr) return nullptr;
    if (!values.is_zero(value)) {
      *index++ = next;
      value += values.value_bytes();
    }
    if (next == last) break;
    if (*place++ != delimiter) return nullptr;
  }
  row.cursor = {index, value};
  row.next_index = last + 1;
  return place;
}

/// False for a blank line or a comment.
bool TableRows::parse_line(std::string_view line, Row& row) {
  const Dialect& dialect = syntax_.dialect;
  if (is_comment(line) && !is_row_despite_comment_mark(line, dialect)) return false;
  split_cells(line, dialect.delimiter, cells_);
  if (cells_.empty()) return false;
  // Empty cells at the end were dropped; put back those that belong to the table.
  if (dialect.delimiter != kSpaces && cells_.size() < dialect.width &&
      count_of(dialect.delimiter, {cells_.back().end(), line.end()}) + cells_.size() >=
          dialect.width) {
    cells_.resize(dialect.width);
  }
  if (cells_.size() != dialect.width) {
    fail(ErrorCode::format, "the line has {} cells, but others have {} (separated by {})",
         cells_.size(), dialect.width, delimiter_name(dialect.delimiter));
  }
  for (std::size_t column = 0; column < dialect.width; ++column) {
    if (syntax_.is_value_column(column)) {
      parse_value(column, row);
    } else {
      (syntax_.is_name_column(column) ? row.name : row.label) = cells_[column];
    }
  }
  return true;
}

void TableRows::parse_value(std::size_t column, Row& row) const {
  try {
    syntax_.values.parse(cells_[column], row.cursor.value);
  } catch (const Error& error) {
    const bool may_be_label = syntax_.dialect.is_text_column[column] && !syntax_.label_column;
    fail(ErrorCode::format, {.part = syntax_.column_phrase(column)}, "{}{}", error.cause(),
         may_be_label ? fmt::format("; if it is the label, give --label {}", column) : "");
  }
  if (!syntax_.values.is_zero(row.cursor.value)) {
    *row.cursor.index++ = row.next_index;
    row.cursor.value += syntax_.values.value_bytes();
  }
  ++row.next_index;
}

void TableRows::add(const Row& row) {
  entries_.end_row(row.cursor);
  if (syntax_.dialect.has_row_names) names_.push_back(row.name);
  if (syntax_.has_text_labels) {
    text_labels_.push_back(row.label);
  } else if (syntax_.label_column) {
    label_parser_.parse(row.label, reinterpret_cast<std::byte*>(&number_labels_.emplace_back()));
  }
}

std::size_t find_label_column(const std::string& label, const Dialect& dialect,
                              const TextReader& reader) {
  const std::vector<std::string>& header = dialect.header;
  const auto matches = std::ranges::count(header, label);
  if (matches == 1)
    return static_cast<std::size_t>(std::ranges::find(header, label) - header.begin());
  const auto number = to_count(label);
  if (number && static_cast<std::uint64_t>(*number) < dialect.width) {
    return static_cast<std::size_t>(*number);
  }
  std::string names;
  for (std::size_t i = 0; i < std::min<std::size_t>(header.size(), 12); ++i) {
    names += in_quotes(header[i]) + (i == 11 && header.size() > 12 ? ", ..., " : ", ");
  }
  fail(ErrorCode::format, {.file = reader.name()},
       "{} column is named {}; --label takes {}{}a number from 0 to {}",
       matches == 0 ? "no" : "more than one", in_quotes(label), names, names.empty() ? "" : "or ",
       dialect.width - 1);
}

/// Words among nothing but NA are labels too, however few they are.
bool has_text_labels(const Dialect& dialect, std::size_t column, const TextReader& reader) {
  if (dialect.is_text_column[column]) return true;
  bool has_word = false;
  Cells cells;
  for (const Line& line : dialect.data) {
    split_line(reader, line, dialect.delimiter, cells);
    if (column >= cells.size() || unquoted(cells[column]).empty()) continue;
    if (is_number(cells[column], DecimalMark::either)) return false;
    has_word |= !is_value(cells[column], DecimalMark::either);
  }
  return has_word;
}

TableSyntax table_syntax_of(const ImportJob& job, TextReader& reader) {
  const ConvertOptions& options = job.options;
  const TextHead head = reader.head();
  Dialect dialect = find_dialect(reader, head, options);
  const ValueParser values(options.dtype.value_or(DType::float64), dialect.mark);
  TableSyntax syntax{std::move(dialect), values, std::nullopt};
  if (options.label) {
    const std::size_t column = find_label_column(*options.label, syntax.dialect, reader);
    syntax.label_column = column;
    // Once the labels are words, numbers in later inputs are words too.
    const std::optional<Field> earlier = job.earlier_labels();
    bool& are_words = job.state(earlier && !earlier->category_names().empty());
    are_words |= has_text_labels(syntax.dialect, column, reader);
    syntax.has_text_labels = are_words;
    if (column == 0) syntax.dialect.has_row_names = false;
  }
  const auto values_per_line = static_cast<std::int64_t>(syntax.value_columns());
  const std::int64_t wanted = options.transpose ? kAnySize : wanted_sample_size(options);
  if (wanted != kAnySize && wanted != values_per_line) {
    const bool may_have_label = values_per_line == wanted + 1 && !options.label;
    reader.fail_at(syntax.dialect.data.empty() ? 1 : syntax.dialect.data[0].number,
                   "the line has {} values, but a sample of shape {} has {}{}", values_per_line,
                   shape_text(*options.shape), wanted,
                   may_have_label ? "; if one is the label, give --label" : "");
  }
  syntax.dialect.data = {};
  return syntax;
}

class TableImport {
 public:
  TableImport(const ImportJob& job, TextReader& reader)
      : job_(job), reader_(reader), syntax_(table_syntax_of(job, reader)) {}

  void run() {
    const Dialect& dialect = syntax_.dialect;
    for (const std::string& phrase : dialect.assumed) job_.sink.note_assumed(phrase);
    if (dialect.has_row_names) job_.sink.note_assumed("the first column names the rows");
    job_.sink.begin({.schema = schema()});
    std::vector<std::string> names;
    for (std::size_t column = 0; column < dialect.header.size(); ++column) {
      if (syntax_.is_value_column(column)) names.push_back(dialect.header[column]);
    }
    if (!names.empty()) job_.sink.set_column_names(std::move(names));
    reader_.skip_through(dialect.last_line_before_data);
    parse_in_chunks(reader_, job_.options, [&] { return std::make_unique<Parser>(*this); });
    const std::string last = lower_case(last_row_name_);
    if (last == "total" || last == "totals" || last == "grand total" || last == "sum") {
      job_.sink.note_assumed(
          fmt::format("the last row, {}, is a sample like the others", in_quotes(last_row_name_)));
    }
  }

 private:
  class Parser final : public ChunkParser {
   public:
    explicit Parser(TableImport& import) : import_(import), rows_(import.reader_, import.syntax_) {}
    void parse(const TextChunk& chunk) override { rows_.parse(chunk); }
    void deliver(const TextChunk& chunk) override { import_.deliver(rows_, chunk); }

   private:
    TableImport& import_;
    TableRows rows_;
  };

  std::int64_t width() const { return static_cast<std::int64_t>(syntax_.value_columns()); }

  Schema schema() const {
    Schema schema{
        {std::string(kTensorField), FieldKind::sparse, syntax_.values.dtype(), {width()}}};
    if (syntax_.label_column) {
      schema.push_back({std::string(kLabelField), FieldKind::dense,
                        syntax_.has_text_labels ? DType::int32 : DType::float64});
    }
    if (syntax_.dialect.has_row_names) {
      schema.push_back({std::string(kSampleNameField),
                        FieldKind::ragged,
                        DType::uint8,
                        {kAnySize},
                        Content::utf8});
    }
    return schema;
  }

  void deliver(const TableRows& parsed, const TextChunk& chunk) {
    const std::int64_t rows = parsed.entries().rows();
    if (rows == 0) return;
    Batch batch{{std::string(kTensorField), parsed.entries().tensor(width())}};
    if (syntax_.has_text_labels) {
      batch.fields.emplace_back(kLabelField,
                                Tensor::dense({rows}, codes_of(parsed.text_labels(), chunk)));
    } else if (syntax_.label_column) {
      batch.fields.emplace_back(kLabelField, Tensor::dense({rows}, parsed.number_labels()));
    }
    if (syntax_.dialect.has_row_names) {
      std::vector<std::string> names;
      for (const std::string_view cell : parsed.names()) names.push_back(name_in(cell, chunk));
      batch.fields.emplace_back(kSampleNameField, Tensor::strings(names));
      last_row_name_ = names.back();
    }
    if (names_.has_guessed()) job_.sink.note_assumed(kCharsetGuessNote);
    job_.sink.extend(batch);
  }

  std::string name_in(std::string_view cell, const TextChunk& chunk) {
    return reader_.at_cell(chunk, cell, [&] { return names_.name_in(cell); });
  }

  /// Categories are numbered as they first appear, and an empty cell is -1.
  std::vector<std::int32_t> codes_of(const Cells& labels, const TextChunk& chunk) {
    const std::size_t known = categories_.size();
    std::vector<std::int32_t> codes;
    for (const std::string_view cell : labels) {
      if (unquoted(cell).empty()) {
        codes.push_back(-1);
        continue;
      }
      const auto [entry, is_new] =
          codes_.try_emplace(name_in(cell, chunk), static_cast<std::int32_t>(categories_.size()));
      if (is_new) categories_.push_back(entry->first);
      if (categories_.size() > kMaxCategories) {
        reader_.fail_at(TextReader::line_of(chunk, cell.data()),
                        "the labels are past the limit of {} categories", kMaxCategories);
      }
      codes.push_back(entry->second);
    }
    if (categories_.size() != known) job_.sink.set_category_names(kLabelField, categories_);
    return codes;
  }

  const ImportJob& job_;
  TextReader& reader_;
  TableSyntax syntax_;
  NameDecoder names_;
  std::string last_row_name_;
  std::vector<std::string> categories_;
  std::unordered_map<std::string, std::int32_t> codes_;
};

void import_table(const ImportJob& job) {
  TextReader reader(job.input.open_last(), job.options);
  TableImport(job, reader).run();
}

}  // namespace

Format table_format() {
  return {
      .name = "table", .import = import_table, .input_options = kDelimitedOptions | kLabelOption};
}

}  // namespace spmap::detail
