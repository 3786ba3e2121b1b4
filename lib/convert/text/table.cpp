#include <algorithm>
#include <memory>
#include <unordered_map>

#include "convert/format.hpp"
#include "convert/limits.hpp"
#include "convert/text/dialect.hpp"
#include "convert/text/index_rule.hpp"
#include "convert/text/table_rows.hpp"
#include "convert/text/text_reader.hpp"

namespace spmap::detail {
namespace {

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
  fail(ErrorCode::format, "{}: {} column is named {}; --label takes {}{}a number from 0 to {}",
       reader.name(), matches == 0 ? "no" : "more than one", in_quotes(label), names,
       names.empty() ? "" : "or ", dialect.width - 1);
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

TableSyntax syntax_of(const ImportJob& job, TextReader& reader) {
  const ConvertOptions& options = job.options;
  const TextHead head = reader.head();
  Dialect dialect = find_dialect(reader, head, options);
  const ValueParser values(options.dtype.value_or(DType::float64), dialect.mark);
  TableSyntax syntax{std::move(dialect), values, std::nullopt};
  if (options.label) {
    const std::size_t column = find_label_column(*options.label, syntax.dialect, reader);
    syntax.label_column = column;
    job.findings.text_labels |= has_text_labels(syntax.dialect, column, reader);
    syntax.has_text_labels = job.findings.text_labels;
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
      : job_(job), reader_(reader), syntax_(syntax_of(job, reader)) {}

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

}  // namespace

void import_table(const ImportJob& job) {
  TextReader reader(job.input.open_last(), job.options);
  TableImport(job, reader).run();
}

Format table_format() {
  return {
      .name = "table", .import = import_table, .input_options = kDelimitedOptions | kLabelOption};
}

}  // namespace spmap::detail
