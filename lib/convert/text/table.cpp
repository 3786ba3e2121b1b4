// Tables (CSV, TSV and the like): a dense sample on each line, perhaps with its name, its label and
// other fields. The zeros are dropped as the lines are parsed.

#include <algorithm>
#include <bit>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "convert/format.hpp"
#include "convert/text/cells.hpp"
#include "convert/text/side_files.hpp"
#include "convert/text/sparse_text.hpp"
#include "convert/text/table_layout.hpp"

namespace spmap::detail {
namespace {

struct TableSyntax : TableLayout {
  ValueParser values;
  EmptyCells empty;
};

/// The rows of one chunk of a table, without their zeros.
class TableRows {
 public:
  /// A line of nothing but delimiters, while the options do not say what empty cells mean.
  struct EmptyLine {
    const char* start;
    std::int64_t rows_before;
  };

  TableRows(const TextReader& reader, const TableSyntax& syntax);

  void parse(const TextChunk& chunk);

  const SparseRows& entries() const { return entries_; }
  /// Cells of the chunk, one for each row, if the table has such a column.
  const Cells& names() const { return names_; }
  const Cells& text_labels() const { return text_labels_; }
  /// For each row, a cell of each kept column.
  const Cells& kept_cells() const { return kept_cells_; }
  const std::vector<double>& number_labels() const { return number_labels_; }
  const SkippedLines& skipped() const { return skipped_; }
  const std::optional<EmptyLine>& first_empty_line() const { return first_empty_line_; }

 private:
  struct Row {
    std::string_view line;
    SparseRows::Cursor cursor;
    std::int64_t next_index = 0;
    std::string_view name{};
    std::string_view label{};
  };

  bool scan_line(Row& row);
  const char* scan_values(const char* place, const char* end, std::size_t count, Row& row) const;
  bool parse_line(Row& row);
  bool is_row_of_empty_cells(std::string_view line, std::size_t full_width);
  bool has_values_where_due() const;
  void parse_value(std::size_t column, Row& row) const;
  void add(const Row& row);

  const TextReader& reader_;
  const TableSyntax& syntax_;
  ValueParser label_parser_;
  SparseRows entries_;
  Cells names_;
  Cells text_labels_;
  Cells kept_cells_;
  Cells kept_in_row_;
  std::vector<double> number_labels_;
  SkippedLines skipped_;
  std::optional<EmptyLine> first_empty_line_;
  Cells cells_;
};

TableRows::TableRows(const TextReader& reader, const TableSyntax& syntax)
    : reader_(reader),
      syntax_(syntax),
      label_parser_(DType::float64, syntax.dialect.mark, "label"),
      entries_(syntax.values) {}

void TableRows::parse(const TextChunk& chunk) {
  // An entry takes a delimiter, and a byte more unless it is an empty cell.
  const std::size_t entry_bytes = syntax_.empty == EmptyCells::nan ? 1 : 2;
  entries_.reset(
      std::min(chunk.text.size() / entry_bytes + 1, chunk.lines * syntax_.value_columns));
  names_.clear();
  text_labels_.clear();
  kept_cells_.clear();
  number_labels_.clear();
  skipped_ = {};
  first_empty_line_.reset();
  reader_.parse_lines(chunk, [&](const char* start) {
    const std::string_view line = reader_.record_from(start, chunk);
    Row row{line, entries_.cursor()};
    if (scan_line(row)) {
      add(row);
    } else if (row = Row{line, entries_.cursor()}; parse_line(row)) {
      add(row);
    }
    return start + line.size() + 1;
  });
}

/// The fast path, for a line whose values are plain numbers.
bool TableRows::scan_line(Row& row) {
  kept_in_row_.clear();
  const std::string_view line = row.line;
  const Delimiter delimiter = syntax_.dialect.delimiter;
  const char* place = line.data();
  const char* const end = place + line.size();
  if (syntax_.roles[0] != ColumnRole::value && reader_.is_comment(line)) return false;
  for (const TableLayout::Run& run : syntax_.runs) {
    if (&run != syntax_.runs.data()) {
      if (!delimiter.is_at(place)) return false;
      place += delimiter.size;
    }
    if (run.role == ColumnRole::value) {
      place = scan_values(place, end, run.count, row);
      if (place == nullptr) return false;
      continue;
    }
    std::string_view rest(place, end);
    const std::string_view cell = take_cell(rest, delimiter);
    if (unquoted(cell).empty() || (cell[0] == '"' && cell.find('\n') != cell.npos)) return false;
    if (run.role == ColumnRole::name) row.name = cell;
    if (run.role == ColumnRole::label) row.label = cell;
    if (run.role == ColumnRole::kept) kept_in_row_.push_back(cell);
    place = rest.data();
  }
  return after_line_end(place) != nullptr;
}

/// Reads `count` values with delimiters between them. Returns the end of the last one, or null.
const char* TableRows::scan_values(const char* place, const char* end, std::size_t count,
                                   Row& row) const {
  const ValueParser values = syntax_.values;
  const char delimiter = syntax_.dialect.delimiter.mark;
  if (syntax_.dialect.delimiter.size != 1) return nullptr;
  const bool skips_empty = syntax_.empty == EmptyCells::zero && delimiter != kSpaces;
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
    if (skips_empty && *place == delimiter && next != last) {
      ++place;
      continue;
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
bool TableRows::parse_line(Row& row) {
  const std::string_view line = row.line;
  const Dialect& dialect = syntax_.dialect;
  const bool has_mark = reader_.is_comment(line);
  const std::size_t full_width = split_cells(line, dialect.delimiter, cells_);
  if (cells_.empty() && !has_mark && !is_row_of_empty_cells(line, full_width)) return false;
  if (cells_.size() == 1 && syntax_.name_column == 0U && !has_mark) {
    skipped_.doubt(line, "is a sample, though it has nothing but its name");
  }
  // Empty cells at the end were dropped; put back those that belong to the table.
  if (cells_.size() < dialect.width && full_width >= dialect.width) cells_.resize(dialect.width);
  if (has_mark) {
    if (cells_.size() != dialect.width || !has_values_where_due()) {
      skipped_.add_comment(line);
      return false;
    }
    FirstCell first = syntax_.name_column == 0U ? FirstCell::name : FirstCell::other;
    if ((syntax_.label_column == 0U && syntax_.has_text_labels) ||
        (syntax_.roles[0] == ColumnRole::kept && dialect.is_text_column[0])) {
      first = FirstCell::label;
    }
    if (!is_row_despite_mark(line, first, skipped_)) return false;
  }
  if (cells_.size() != dialect.width) {
    const bool is_open = !cells_.empty() && has_open_quote(cells_.back());
    fail(ErrorCode::format, "the line has {} cell{}, but others have {} (separated by {}){}",
         cells_.size(), cells_.size() == 1 ? "" : "s", dialect.width,
         delimiter_name(dialect.delimiter), is_open ? "; a quote is not closed" : "");
  }
  if (line.find('\n') != std::string_view::npos) skipped_.doubt(line, kBrokenCellNote);
  kept_in_row_.clear();
  for (std::size_t column = 0; column < dialect.width; ++column) {
    const ColumnRole role = syntax_.roles[column];
    if (role == ColumnRole::kept) kept_in_row_.push_back(cells_[column]);
    if (role == ColumnRole::value) parse_value(column, row);
    if (role == ColumnRole::name) row.name = cells_[column];
    if (role == ColumnRole::label) row.label = cells_[column];
  }
  return true;
}

/// Spreadsheets save a blank row as delimiters, and pandas saves a row of NaN the same way.
bool TableRows::is_row_of_empty_cells(std::string_view line, std::size_t full_width) {
  const bool has_all_cells =
      full_width >= syntax_.dialect.width && (full_width > 1 || !trimmed(line).empty());
  if (has_all_cells && !syntax_.name_column && syntax_.empty != EmptyCells::error) return true;
  ++skipped_.blank;
  if (syntax_.dialect.width == 1 && !has_all_cells) {
    skipped_.doubt(line, "is blank, and no row; an empty cell alone is written as \"\"");
  }
  if (!has_all_cells) return false;
  // Only a spreadsheet writes more delimiters than the table needs, or a row without its name.
  const bool may_be_row = !syntax_.name_column && full_width == syntax_.dialect.width;
  skipped_.doubt(line, syntax_.name_column
                           ? "has only empty cells and no name, and counts as blank"
                           : "has only empty cells, and counts as blank; --empty makes it a row");
  if (may_be_row && !first_empty_line_) first_empty_line_ = {line.data(), entries_.rows()};
  return false;
}

/// Of a line with a comment mark, whose first cell may be anything.
bool TableRows::has_values_where_due() const {
  std::size_t numbers = 0;
  std::size_t words = 0;
  for (std::size_t column = 1; column < cells_.size(); ++column) {
    if (syntax_.roles[column] != ColumnRole::value || unquoted(cells_[column]).empty()) continue;
    ++(is_value(cells_[column], syntax_.dialect.mark) ? numbers : words);
  }
  return numbers > words || (words == 0 && cells_.size() > 1);
}

void TableRows::parse_value(std::size_t column, Row& row) const {
  try {
    syntax_.values.parse(filled(cells_[column], syntax_.empty), row.cursor.value);
  } catch (const Error& error) {
    fail(ErrorCode::format, {.part = syntax_.dialect.column_phrase(column)}, "{}{}", error.cause(),
         syntax_.advice_on_words(column));
  }
  if (!syntax_.values.is_zero(row.cursor.value)) {
    *row.cursor.index++ = row.next_index;
    row.cursor.value += syntax_.values.value_bytes();
  }
  ++row.next_index;
}

void TableRows::add(const Row& row) {
  entries_.end_row(row.cursor);
  if (syntax_.name_column) names_.push_back(row.name);
  kept_cells_.insert(kept_cells_.end(), kept_in_row_.begin(), kept_in_row_.end());
  if (syntax_.has_text_labels) {
    text_labels_.push_back(row.label);
  } else if (syntax_.label_column) {
    const bool is_filled = unquoted(row.label).empty() && syntax_.empty != EmptyCells::error;
    if (is_filled) skipped_.doubt(row.line, "has an empty label, which --empty fills too");
    label_parser_.parse(is_filled ? filled(row.label, syntax_.empty) : row.label,
                        reinterpret_cast<std::byte*>(&number_labels_.emplace_back()));
  }
}

TableSyntax table_syntax_of(const ImportJob& job, TextReader& reader) {
  TableLayout layout = find_table_layout(job, reader);
  const ValueParser values(job.options.dtype.value_or(DType::float64), layout.dialect.mark);
  return {std::move(layout), values, job.options.empty};
}

/// Hands the rows of each chunk to a function, in the order of the chunks.
class TableParser final : public ChunkParser {
 public:
  using Take = std::function<void(const TableRows& rows, const TextChunk& chunk)>;

  static void run(const ImportJob& job, TextReader& reader, const TableSyntax& syntax,
                  const Take& take) {
    parse_in_chunks(reader, job,
                    [&] { return std::make_unique<TableParser>(reader, syntax, take); });
  }

  TableParser(const TextReader& reader, const TableSyntax& syntax, const Take& take)
      : rows_(reader, syntax), take_(take) {}
  void parse(const TextChunk& chunk) override { rows_.parse(chunk); }
  SkippedLines deliver(const TextChunk& chunk) override {
    take_(rows_, chunk);
    return rows_.skipped();
  }

 private:
  TableRows rows_;
  const Take& take_;
};

/// Reads the input for the types of its kept columns, unless its first lines show them to be text.
void survey_table(const ImportJob& job) {
  TextReader reader(job.input.open(), job.options);
  const TableSyntax syntax = table_syntax_of(job, reader);
  std::vector<CellKinds*> kinds;
  kinds.reserve(syntax.kept_columns.size());
  for (const std::size_t column : syntax.kept_columns) {
    kinds.push_back(&job.state(TableState()).kinds[syntax.title_of(column)]);
  }
  if (std::ranges::all_of(kinds, &CellKinds::has_words)) return;
  TableParser::run(job, reader, syntax, [&](const TableRows& rows, const TextChunk& /*chunk*/) {
    const Cells& cells = rows.kept_cells();
    for (std::size_t i = 0; i < cells.size(); ++i) {
      kinds[i % kinds.size()]->add(cells[i], syntax.dialect.mark);
    }
  });
}

/// A field has one type in all inputs, and a column of numbers may have a word in its last line.
void survey_kept_columns(const ImportJob& job) {
  ImportSink nowhere;
  const auto found = std::make_shared<std::any>(TableState());
  const auto survey = [&](const Input& input) {
    survey_table({.input = input,
                  .options = job.options,
                  .sink = nowhere,
                  .earlier = job.earlier,
                  .shared_state = found});
  };
  survey(job.input);
  for (const Input* input : job.later_inputs) survey(*input);
  job.state(TableState()) = {.kinds = std::any_cast<TableState&>(*found).kinds,
                             .is_surveyed = true};
}

class TableImport {
 public:
  TableImport(const ImportJob& job, TextReader& reader)
      : job_(job), reader_(reader), syntax_(table_syntax_of(job, reader)) {
    for (const std::size_t column : syntax_.kept_columns) {
      kept_.emplace_back(syntax_.field_name(column),
                         job.state(TableState()).kinds[syntax_.title_of(column)],
                         syntax_.dialect.mark);
    }
  }

  void run() {
    const Dialect& dialect = syntax_.dialect;
    job_.sink.begin({.schema = schema()});
    std::vector<std::string> names;
    for (std::size_t column = 0; column < dialect.header.size(); ++column) {
      if (syntax_.roles[column] == ColumnRole::value) names.push_back(dialect.header[column]);
    }
    if (!names.empty()) job_.sink.set_column_names(std::move(names));
    // Labels that are all empty are categories too.
    if (syntax_.has_text_labels) labels_.start_from(job_);
    for (KeptColumn& column : kept_) column.words().start_from(job_);
    TableParser::run(job_, reader_, syntax_, [this](const TableRows& rows, const TextChunk& chunk) {
      deliver(rows, chunk);
    });
    const std::string last = lower_case(last_row_name_);
    if (last == "total" || last == "totals" || last == "grand total" || last == "sum") {
      job_.sink.note_assumed(
          fmt::format("the last row, {}, is a sample like the others", in_quotes(last_row_name_)));
    }
  }

 private:
  std::int64_t width() const { return static_cast<std::int64_t>(syntax_.value_columns); }

  Schema schema() const {
    Schema schema{
        {std::string(kTensorField), FieldKind::sparse, syntax_.values.dtype(), {width()}}};
    if (syntax_.label_column) {
      schema.push_back({std::string(kLabelField), FieldKind::dense,
                        syntax_.has_text_labels ? DType::int32 : DType::float64});
    }
    if (syntax_.name_column) {
      schema.push_back(string_field(kSampleNameField));
    }
    for (const KeptColumn& column : kept_) schema.push_back(column.schema());
    return schema;
  }

  /// Lines of empty cells are blank only at the end of a table, where spreadsheets leave them.
  void refuse_empty_line_before_row(const TableRows& parsed, const TextChunk& chunk) {
    std::int64_t rows_after = parsed.entries().rows();
    if (const auto& empty = parsed.first_empty_line(); empty && empty_line_ == 0) {
      empty_line_ = TextReader::line_of(chunk, empty->start);
      rows_after -= empty->rows_before;
    }
    if (empty_line_ == 0 || rows_after == 0) return;
    reader_.fail_at(empty_line_,
                    "all cells are empty; if the line is a sample, give --empty zero or --empty "
                    "nan; else remove it");
  }

  void deliver(const TableRows& parsed, const TextChunk& chunk) {
    refuse_empty_line_before_row(parsed, chunk);
    const std::int64_t rows = parsed.entries().rows();
    if (rows == 0) return;
    Batch batch{{std::string(kTensorField), parsed.entries().tensor(width())}};
    if (syntax_.has_text_labels) {
      batch.fields.emplace_back(kLabelField,
                                Tensor::dense({rows}, codes_of(parsed.text_labels(), chunk)));
    } else if (syntax_.label_column) {
      batch.fields.emplace_back(kLabelField, Tensor::dense({rows}, parsed.number_labels()));
    }
    if (syntax_.name_column) {
      std::vector<std::string> names;
      for (const std::string_view cell : parsed.names()) names.push_back(name_in(cell, chunk));
      batch.fields.emplace_back(kSampleNameField, Tensor::strings(names));
      last_row_name_ = names.back();
    }
    add_kept_fields(parsed.kept_cells(), chunk, batch);
    if (names_.has_guessed()) job_.sink.note_assumed(kCharsetGuessNote);
    job_.sink.extend(batch);
  }

  std::string name_in(std::string_view cell, const TextChunk& chunk) {
    return reader_.at_cell(chunk, cell, [&] { return names_.name_in(cell); });
  }

  std::vector<std::int32_t> codes_of(const Cells& labels, const TextChunk& chunk) {
    std::vector<std::int32_t> codes;
    codes.reserve(labels.size());
    for (const std::string_view cell : labels) {
      codes.push_back(reader_.at_cell(chunk, cell, [&] { return labels_.code_of(cell, names_); }));
    }
    labels_.tell(job_.sink);
    return codes;
  }

  void add_kept_fields(const Cells& cells, const TextChunk& chunk, Batch& batch) {
    for (std::size_t i = 0; i < cells.size(); ++i) {
      reader_.at_cell(chunk, cells[i], [&] { kept_[i % kept_.size()].add(cells[i], names_); });
    }
    for (KeptColumn& column : kept_) column.move_into(batch, job_.sink);
  }

  const ImportJob& job_;
  TextReader& reader_;
  TableSyntax syntax_;
  NameDecoder names_;
  std::string last_row_name_;
  std::int64_t empty_line_ = 0;
  WordCodes labels_{std::string(kLabelField)};
  std::vector<KeptColumn> kept_;
};

void import_table(const ImportJob& job) {
  if (!job.options.keep.empty() && !job.state(TableState()).is_surveyed) survey_kept_columns(job);
  TextReader reader(job.input.open_last(), job.options);
  TableImport(job, reader).run();
  note_unread_side_files(job);
}

}  // namespace

Format table_format() {
  return {.name = "table",
          .import = import_table,
          .input_options =
              kDelimitedOptions | kLabelOption | kColumnOptions | kEmptyOption | kKeepOption};
}

}  // namespace spmap::detail
