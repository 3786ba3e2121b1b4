// FROSTT .tns files and triplets: a line of coordinates and a value for each entry. They differ in
// their rank, their headers and the rule for the first index.

#include <algorithm>
#include <optional>
#include <span>

#include "convert/export/export.hpp"
#include "convert/format.hpp"
#include "convert/text/dialect.hpp"
#include "convert/text/entry_reader.hpp"

namespace spmap::detail {
namespace {

/// Plain FROSTT has none. Dialects start with "RANK" or "RANK ENTRIES" and a line of sizes, and
/// spmap's exporter with the comment "# shape: SIZES".
struct TnsHeader {
  Shape shape;
  std::optional<std::int64_t> entries;
  std::int64_t last_line = 0;
};

Cells short_line_cells(std::string_view line) {
  Cells cells;
  if (line.size() < 4096) split_cells(line, kSpaces, cells);
  return cells;
}

/// Empty unless the line holds nothing but counts.
Shape counts_in(std::string_view line) {
  Shape counts;
  for (const std::string_view cell : short_line_cells(line)) {
    const auto count = to_count(cell);
    if (!count) return {};
    counts.push_back(*count);
  }
  return counts;
}

std::optional<TnsHeader> header_in_comment(const TextHead& head) {
  constexpr std::string_view kMark = "# shape:";
  for (const Line& comment : head.comments) {
    if (!head.lines.empty() && comment.number > head.lines.front().number) break;
    const std::string_view text = trimmed(comment.text);
    if (lower_case(text.substr(0, kMark.size())) != kMark) continue;
    const Shape shape = counts_in(text.substr(kMark.size()));
    if (shape.empty()) continue;
    // A table may have such a comment too.
    if (head.lines.empty() || short_line_cells(head.lines[0].text).size() == shape.size() + 1) {
      return TnsHeader{shape, std::nullopt, comment.number};
    }
  }
  return std::nullopt;
}

std::optional<TnsHeader> find_tns_header(const TextHead& head) {
  if (auto header = header_in_comment(head)) return header;
  const auto past_title = std::ranges::find_if(head.lines, [](const Line& line) {
    std::string_view text = line.text;
    return is_number(take_cell(text, kSpaces), DecimalMark::point);
  });
  const std::span<const Line> lines(past_title, head.lines.end());
  if (lines.size() < 2) return std::nullopt;

  const Shape first = counts_in(lines[0].text);
  TnsHeader header{counts_in(lines[1].text), std::nullopt, lines[1].number};
  const std::size_t rank = header.shape.size();
  if (first.empty() || first.size() > 2 || rank == 0 ||
      first[0] != static_cast<std::int64_t>(rank)) {
    return std::nullopt;
  }
  if (first.size() == 2) header.entries = first[1];
  const bool is_like_entries = first.size() == rank;
  const bool fits_what_follows =
      lines.size() > 2 ? short_line_cells(lines[2].text).size() == rank + 1 : !is_like_entries;
  return fits_what_follows || (!is_like_entries && rank > 2) ? std::optional(header) : std::nullopt;
}

/// The sizes that the wanted shape of a sample sets for the axes of the input.
Shape wanted_sizes(std::size_t rank, const ConvertOptions& options) {
  Shape sizes(rank, kAnySize);
  if (rank <= 2) {
    sizes[options.transpose ? 0 : rank - 1] = wanted_sample_size(options);
  } else if (options.shape && options.shape->size() == rank - 1) {
    std::ranges::copy(*options.shape, sizes.begin() + 1);
  }
  return sizes;
}

std::string index_name(std::size_t axis, std::size_t rank) {
  if (rank == 2) return axis == 0 ? "row index" : "column index";
  return fmt::format("index of axis {}", axis);
}

/// `shape` is the declared one, or kAnySize for each axis.
void read_coordinates(const ImportJob& job, TextReader& reader, const Shape& shape, IndexBase base,
                      EntrySyntax syntax, BaseGuess* guess = nullptr) {
  const std::size_t rank = shape.size();
  const bool is_declared = shape[0] != kAnySize;
  const Shape sizes = is_declared ? shape : wanted_sizes(rank, job.options);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    syntax.axes.emplace_back(
        base, sizes[axis], index_name(axis, rank),
        is_declared ? "the declared size" : source_of_wanted_shape(job.options));
  }
  ImportPlan plan{
      .schema = {{.name = std::string(kTensorField),
                  .dtype = syntax.values.dtype(),
                  .sample_shape = Shape(shape.begin() + (rank > 1 ? 1 : 0), shape.end()),
                  .index_base = base.base}},
      .unordered = true,
      .shares_samples = !is_declared && rank > 1,
      .has_sample_axis = rank > 1,
      .guesses_index_base = base.is_guess};
  if (rank == 1 || is_declared) plan.samples = rank == 1 ? 1 : shape[0];
  job.sink.begin(plan);
  const auto take = [&](const Entries& entries, const LineOfEntry& line_of) {
    deliver_entries(job.sink, syntax.values, entries, line_of);
  };
  read_entries(job, reader, syntax, take, base.is_guess ? guess : nullptr);
}

void require_rank(const TextReader& reader, std::int64_t line, std::size_t rank) {
  if (rank == 0) reader.fail_at(line, "an entry needs an index and a value");
  if (rank > kMaxRank) reader.fail_at(line, "rank {} is past the limit of {}", rank, kMaxRank);
}

/// Detects the dialect, and consumes the lines before the data.
Dialect start_delimited(const ImportJob& job, TextReader& reader, const TextHead& head) {
  Dialect dialect = find_dialect(reader, head, job.options);
  for (const std::string& phrase : dialect.assumed) job.sink.note_assumed(phrase);
  // Writers of entries mix tabs and spaces, and no cell is a name or is empty.
  if (dialect.delimiter == '\t' && !job.options.delimiter && dialect.header.empty()) {
    dialect.delimiter = kSpaces;
  }
  dialect.data = {};
  reader.skip_through(dialect.last_line_before_data);
  return dialect;
}

EntrySyntax delimited_syntax(const ImportJob& job, const Dialect& dialect) {
  return {.axes = {},
          .values = ValueParser(job.options.dtype.value_or(DType::float64), dialect.mark),
          .delimiter = dialect.delimiter};
}

/// The one column that has one of these names.
std::optional<std::size_t> column_named(const Dialect& dialect,
                                        std::initializer_list<std::string_view> names) {
  const auto is_named = [&](const std::string& name) {
    return std::ranges::count(names, lower_case(name)) != 0;
  };
  if (std::ranges::count_if(dialect.header, is_named) != 1) return std::nullopt;
  return static_cast<std::size_t>(std::ranges::find_if(dialect.header, is_named) -
                                  dialect.header.begin());
}

bool numbers_its_lines(const Dialect& dialect) {
  return dialect.has_row_names && !dialect.is_text_column[0];
}

/// The cells of the row, the column and, if there is one, the value. Their names come before their
/// order, since whole values would pass for indices.
std::vector<std::size_t> triplet_places(const Dialect& dialect) {
  const auto row = column_named(dialect, {"row", "rows"});
  const auto column = column_named(dialect, {"col", "cols", "column", "columns"});
  auto value =
      column_named(dialect, {"value", "values", "val", "data", "rating", "count", "weight"});
  std::vector<std::size_t> free_cells;
  for (std::size_t i = numbers_its_lines(dialect) ? 1 : 0; i < dialect.width; ++i) {
    const bool is_index = row && column && (i == row || i == column);
    if (!is_index && i != value) free_cells.push_back(i);
  }
  std::vector<std::size_t> places;
  if (row && column) places = {*row, *column};
  places.insert(places.end(), free_cells.begin(), free_cells.end());
  if (places.size() < 2) return {0, 1, 2};  // The reader refuses its lines as incomplete.
  if (!value && places.size() > 2) value = places[2];
  places.resize(2);
  if (value) places.push_back(*value);
  return places;
}

void note_triplet_places(ImportSink& sink, const Dialect& dialect,
                         const std::vector<std::size_t>& places) {
  const auto name_of = [&](std::size_t i) {
    return i < dialect.header.size() ? in_quotes(dialect.header[i]) : std::to_string(i);
  };
  if (!dialect.header.empty()) {
    sink.note_assumed(
        fmt::format("{} is the row and {} the column", name_of(places[0]), name_of(places[1])));
  }
  if (places.size() == 2) {
    sink.note_assumed("every value is 1, because the lines have only a row and a column");
  }
  for (std::size_t i = 0; i < dialect.width; ++i) {
    if (std::ranges::count(places, i) != 0) continue;
    sink.note_left_out(i == 0 && numbers_its_lines(dialect)
                           ? "the first column, which numbers the lines"
                           : "column " + name_of(i));
  }
}

void import_tns(const ImportJob& job) {
  TextReader reader = open_entry_text(job);
  const TextHead head = reader.head();
  const IndexBase base = prescribed_base(job, 1);
  const auto header = job.options.header == false ? std::nullopt : find_tns_header(head);
  if (!header) {
    const std::int64_t last_line = head.lines.empty() ? 1 : head.lines.back().number;
    const Dialect dialect = start_delimited(job, reader, head);
    require_rank(reader, std::min(reader.line_number() + 1, last_line), dialect.width - 1);
    read_coordinates(job, reader, Shape(dialect.width - 1, kAnySize), base,
                     delimited_syntax(job, dialect));
    return;
  }
  require_rank(reader, header->last_line, header->shape.size());
  job.sink.note_assumed(fmt::format("line {} gives the shape", header->last_line));
  reader.skip_through(header->last_line);
  EntrySyntax syntax =
      delimited_syntax(job, {.delimiter = job.options.delimiter.value_or(kSpaces)});
  syntax.declared_entries = header->entries;
  read_coordinates(job, reader, header->shape, base, std::move(syntax));
}

void import_triplets(const ImportJob& job) {
  TextReader reader = open_entry_text(job);
  const Dialect dialect = start_delimited(job, reader, reader.head());
  EntrySyntax syntax = delimited_syntax(job, dialect);
  if (dialect.width > kMaxRank + 3) {
    reader.fail_at(reader.line_number() + 1,
                   "{} cells are too many for triplets; for a dense sample on each line give "
                   "--from table",
                   dialect.width);
  }
  const std::vector<std::size_t> places = triplet_places(dialect);
  note_triplet_places(job.sink, dialect, places);
  syntax.value_cells = places.size() - 2;
  syntax.other_cells = std::max(dialect.width, places.size()) - places.size();
  if (syntax.other_cells != 0 || !std::ranges::is_sorted(places)) syntax.places = places;
  BaseGuess& guess = job.state(BaseGuess());
  read_coordinates(job, reader, Shape(2, kAnySize), guess.current(job), std::move(syntax), &guess);
  guess.end_input(job);
}

}  // namespace

Format tns_format() {
  const auto detect = [](const TextHead& head, std::string_view extension) {
    return extension == ".tns" || find_tns_header(head) ? Evidence::likely : Evidence::none;
  };
  return {.name = "tns",
          .detect_text = detect,
          .import = import_tns,
          .input_options = kIndexBaseOption | kDelimitedOptions,
          .extensions = ".tns .tns.gz",
          .write = export_tns,
          .output_options = kIndexBaseOption,
          .lists_entries_by_line = true};
}

Format triplets_format() {
  return {.name = "triplets",
          .import = import_triplets,
          .input_options = kIndexBaseOption | kDelimitedOptions,
          .lists_entries_by_line = true};
}

}  // namespace spmap::detail
