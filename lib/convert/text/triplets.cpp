// Triplets: a row, a column and perhaps a value on each line, among other cells. The row and the
// column are positions, or with --ids they are ids.

#include <algorithm>
#include <array>
#include <boost/algorithm/string/split.hpp>
#include <optional>
#include <set>

#include "convert/format.hpp"
#include "convert/input/places.hpp"
#include "convert/text/coordinates.hpp"

namespace spmap::detail {
namespace {

constexpr std::size_t kMaxUnnamedColumns = kMaxRank + 3;
// Few matrices have so many rows or columns, but many ids are this large.
constexpr std::int64_t kLargeIndex = 50'000'000;

constexpr std::string_view kRowNames[] = {"row", "rows"};
constexpr std::string_view kColumnNames[] = {"col", "cols", "column", "columns"};
constexpr std::string_view kValueNames[] = {"value",  "values", "val",   "data",
                                            "rating", "count",  "weight"};

/// The one column that has one of these names.
std::optional<std::size_t> column_named(const Dialect& dialect,
                                        std::span<const std::string_view> names) {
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
std::vector<std::size_t> triplet_places(const Dialect& dialect, const ConvertOptions& options,
                                        const TextReader& reader) {
  auto row = column_named(dialect, kRowNames);
  auto column = column_named(dialect, kColumnNames);
  constexpr std::size_t kNone = -1;
  std::size_t value = column_named(dialect, kValueNames).value_or(kNone);
  if (options.indices) {
    std::vector<std::string> names;
    boost::split(names, *options.indices, [](char character) { return character == ','; });
    if (names.size() != 2) {
      fail(ErrorCode::invalid_argument, "for triplets, --indices takes two columns: ROW,COLUMN");
    }
    row = dialect.find_column("--indices", names[0], reader);
    column = dialect.find_column("--indices", names[1], reader);
    if (value == row || value == column) value = kNone;
  }
  const bool has_no_value =
      options.values == "none" && std::ranges::count(dialect.header, "none") == 0;
  if (options.values && !has_no_value)
    value = dialect.find_column("--values", *options.values, reader);
  std::vector<std::size_t> free_cells;
  for (std::size_t i = numbers_its_lines(dialect) ? 1 : 0; i < dialect.width; ++i) {
    const bool is_index = row && column && (i == row || i == column);
    if (!is_index && i != value) free_cells.push_back(i);
  }
  std::vector<std::size_t> places;
  if (row && column) places = {*row, *column};
  places.insert(places.end(), free_cells.begin(), free_cells.end());
  if (places.size() < 2) return {0, 1, 2};  // The reader refuses its lines as incomplete.
  if (value == kNone && places.size() > 2) value = places[2];
  places.resize(2);
  if (value != kNone && !has_no_value) places.push_back(value);
  if (std::set(places.begin(), places.end()).size() != places.size()) {
    fail(ErrorCode::format, {.file = reader.name()},
         "the row, the column and the value must be different columns");
  }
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
  if (places.size() == 3 && (dialect.width > 3 || !dialect.header.empty())) {
    sink.note_assumed(
        fmt::format("column {} is the value; --values gives another, or none", name_of(places[2])));
  }
  if (places.size() == 2) {
    sink.note_assumed("every value is 1, since no column gives values");
  }
  for (std::size_t i = 0; i < dialect.width; ++i) {
    if (std::ranges::count(places, i) != 0) continue;
    sink.note_left_out(i == 0 && numbers_its_lines(dialect)
                           ? "the first column, which numbers the lines"
                           : "column " + name_of(i));
  }
}

/// The three lines at the top of a bag-of-words file from the UCI repository.
struct DocwordHeader {
  Shape shape;
  std::int64_t entries;
  std::int64_t last_line;
};

std::optional<DocwordHeader> find_docword_header(const TextHead& head) {
  if (head.lines.size() < 4 || short_line_cells(head.lines[3].text).size() != 3)
    return std::nullopt;
  Shape sizes;
  for (const Line& line : std::span(head.lines).first(3)) {
    const Shape counts = counts_in(line.text);
    if (counts.size() != 1) return std::nullopt;
    sizes.push_back(counts[0]);
  }
  return DocwordHeader{{sizes[0], sizes[1]}, sizes[2], head.lines[2].number};
}

void import_docword(const ImportJob& job, TextReader& reader, const DocwordHeader& header) {
  job.sink.note_assumed(fmt::format(
      "the three lines up to line {} count the rows, columns and entries", header.last_line));
  reader.skip_through(header.last_line);
  EntrySyntax syntax = delimited_syntax(job, {.delimiter = kSpaces});
  syntax.declared_entries = header.entries;
  read_coordinates(job, reader, header.shape, prescribed_base(job, 1), std::move(syntax));

  const std::string name = job.input.path().filename();
  if (!name.starts_with("docword.")) return;
  const auto words =
      job.input.path().parent_path() /
      ("vocab" + name.substr(7, name.size() - 7 - compression_extension(name).size()));
  if (kind_of_guess(words) == PathKind::regular) {
    job.sink.note_left_out("the column names in " + escaped(words.string()));
  }
}

/// The ids of the rows and of the columns, as the file has them.
using IdNumberings = std::array<IdNumbering, 2>;

/// What the inputs so far have shown.
struct TripletState {
  BaseGuess base{};
  std::shared_ptr<IdNumberings> ids{};
  /// The names of the row, the column and the value, in the first input that has a header.
  std::vector<std::string> names{};
};

void require_same_roles(const Dialect& dialect, const std::vector<std::size_t>& places,
                        const TextReader& reader, TripletState& state) {
  if (dialect.header.size() <= std::ranges::max(places)) return;
  const bool is_first = state.names.empty();
  for (std::size_t role = 0; role < places.size(); ++role) {
    const std::string& name = dialect.header[places[role]];
    if (is_first) state.names.push_back(name);
    if (std::ranges::count(state.names, name) == 0 ||
        (role < state.names.size() && state.names[role] == name))
      continue;
    reader.fail_at(dialect.header_line,
                   "{} has another place than in the input before; name the row and the column "
                   "with --indices, and the value with --values",
                   in_quotes(name));
  }
}

/// Columns keep the positions that they have in earlier data.
std::shared_ptr<IdNumberings> first_numberings(const ImportJob& job) {
  auto numberings = std::make_shared<IdNumberings>();
  if (job.earlier == nullptr || !job.earlier->contains(kTensorField)) return numberings;
  const Field earlier = (*job.earlier)[kTensorField];
  const std::vector<std::string> names = earlier.column_names();
  if (earlier.schema().sample_shape != Shape{std::ssize(names)}) {
    fail(ErrorCode::format, {.file = job.input.name()},
         "the earlier data does not name its columns, so ids cannot be matched with them");
  }
  const bool is_closed = wanted_sample_size(job.options) != kAnySize;
  (*numberings)[job.options.transpose ? 0 : 1].start_from(names, is_closed);
  return numberings;
}

void read_ids(const ImportJob& job, TextReader& reader, EntrySyntax syntax, TripletState& state) {
  if (!state.ids) state.ids = first_numberings(job);
  IdNumbering& rows = state.ids->front();
  IdNumbering& columns = state.ids->back();
  syntax.has_ids = true;
  syntax.axes.assign(2, IndexRule({0}, kAnySize, "id", ""));
  job.sink.begin({.schema = {{.name = std::string(kTensorField),
                              .dtype = syntax.values.dtype(),
                              .sample_shape = {kAnySize}},
                             string_field(kSampleNameField)},
                  .unordered = true,
                  .shares_samples = true,
                  .names_columns_last = true});
  Array coordinates;
  read_entries(job, reader, syntax, [&](const Entries& entries, const LineOfEntry& line_of) {
    coordinates.reallocate(DType::int64, 2 * entries.count);
    const auto positions = coordinates.as_mutable<std::int64_t>();
    std::size_t i = 0;
    try {
      for (; i < 2 * entries.count; i += 2) {
        const bool repeats_row = i != 0 && entries.ids[i] == entries.ids[i - 2];
        positions[i] = repeats_row ? positions[i - 2] : rows.position_of(entries.ids[i]);
        positions[i + 1] = columns.position_of(entries.ids[i + 1]);
      }
    } catch (const Error& error) {
      reader.fail_at(line_of(i / 2), "{}", error.cause());
    }
    deliver_entries(job.sink, syntax.values, {coordinates, entries.values, 2, entries.count},
                    line_of);
  });
  if (!job.later_inputs.empty()) return;
  if (rows.has_guessed_charset() || columns.has_guessed_charset()) {
    job.sink.note_assumed(kCharsetGuessNote);
  }
  job.sink.extend({{std::string(kSampleNameField), Tensor::strings(rows.take_names())}});
  job.sink.set_column_names(columns.take_names());
}

/// What the first lines show about cells that are read as positions.
struct PositionSigns {
  bool has_large_index = false;
  /// The value of the first entry, if that is whole, and its line.
  std::optional<std::int64_t> first_value;
  std::int64_t first_line = 0;
};

PositionSigns position_signs(const TextReader& reader, const Dialect& dialect,
                             const std::vector<std::size_t>& places) {
  PositionSigns signs;
  Cells cells;
  for (const Line& line : dialect.data) {
    split_line(reader, line, dialect.delimiter, cells);
    cells.resize(std::max<std::size_t>(dialect.width, 3));
    signs.has_large_index |=
        std::max(to_count(cells[places[0]]), to_count(cells[places[1]])) >= kLargeIndex;
    if (&line != dialect.data.data() || !dialect.header.empty()) continue;
    signs.first_value = to_count(cells[2]);
    signs.first_line = line.number;
  }
  return signs;
}

void import_triplets(const ImportJob& job) {
  const ConvertOptions& options = job.options;
  TextReader reader = open_entry_text(job);
  const TextHead head = reader.head();
  const auto header = options.header == false ? std::nullopt : find_docword_header(head);
  if (header && options.ids)
    reader.fail_at(header->last_line,
                   "this is a bag of words with its sizes; for --ids, also give --skip-lines {}",
                   header->last_line);
  if (header) return import_docword(job, reader, *header);

  const Dialect dialect = find_entry_dialect(job, reader, head);
  if (dialect.width > kMaxUnnamedColumns && !options.indices) {
    reader.fail_at(dialect.last_line_before_data + 1,
                   "{} cells are too many for triplets; for a dense sample on each line give "
                   "--from table, or else name the row and the column with --indices",
                   dialect.width);
  }
  const std::vector<std::size_t> places = triplet_places(dialect, options, reader);
  auto& state = job.state(TripletState());
  require_same_roles(dialect, places, reader, state);
  note_triplet_places(job.sink, dialect, places);
  EntrySyntax syntax = delimited_syntax(job, dialect);
  syntax.value_cells = places.size() - 2;
  syntax.other_cells = std::max(dialect.width, places.size()) - places.size();
  if (syntax.other_cells != 0 || !std::ranges::is_sorted(places)) syntax.places = places;
  syntax.advice_on_words = "; if the lines hold ids, not positions, give --ids";
  const PositionSigns signs = position_signs(reader, dialect, places);
  start_at_data(dialect, reader);
  if (options.ids) return read_ids(job, reader, std::move(syntax), state);

  if (signs.has_large_index && !options.shape) {
    job.sink.note_assumed(
        "the indices are positions, though they are as large as ids; for ids give --ids");
  }
  if (job.earlier != nullptr && job.earlier->contains(kSampleNameField)) {
    job.sink.note_assumed(
        "the indices are positions, though the earlier data has names; for ids give --ids");
  }
  BaseGuess& guess = state.base;
  const std::int64_t entries = read_coordinates(job, reader, Shape(2, kAnySize), guess.current(job),
                                                std::move(syntax), &guess);
  guess.end_input(job);
  if (entries > 10 && signs.first_value == entries - 1) {
    job.sink.note_assumed(
        fmt::format("line {0} is an entry, though it counts the others; if it gives the sizes, "
                    "give --skip-lines {0}",
                    signs.first_line));
  }
}

}  // namespace

bool names_triplets(const TextReader& reader, const Dialect& dialect) {
  const auto row = column_named(dialect, kRowNames);
  const auto column = column_named(dialect, kColumnNames);
  const bool has_nothing_else = dialect.width == (numbers_its_lines(dialect) ? 3U : 2U);
  if (!row || !column || dialect.width > kMaxUnnamedColumns ||
      (!has_nothing_else && !column_named(dialect, kValueNames))) {
    return false;
  }
  const auto has_fraction = [&](std::string_view cell) {
    const auto number = to_whole_number(cell, dialect.mark);
    return number && number->has_fraction;
  };
  Cells cells;
  return std::ranges::none_of(dialect.data, [&](const Line& line) {
    split_line(reader, line, dialect.delimiter, cells);
    cells.resize(dialect.width);
    return has_fraction(cells[*row]) || has_fraction(cells[*column]);
  });
}

Format triplets_format() {
  const auto detect = [](const TextHead& head, std::string_view /*extension*/) {
    return find_docword_header(head) ? Evidence::likely : Evidence::none;
  };
  return {.name = "triplets",
          .detect_text = detect,
          .import = import_triplets,
          .input_options = kIndexBaseOption | kDelimitedOptions | kIdsOption | kSamplesOption |
                           kIndicesOption | kValuesOption | kEmptyOption,
          .containers = {"parquet", "arrow"},
          .lists_entries_by_line = true};
}

}  // namespace spmap::detail
