#include "convert/text/table_layout.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>
#include <utility>

#include "convert/text/sparse_text.hpp"

namespace spmap::detail {
namespace {

// Wider tables are not searched for columns of ids beyond these.
constexpr std::size_t kInspectedColumns = 64;
constexpr std::size_t kMaxTripletColumns = 6;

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

bool is_named_as_id(const std::string& name) {
  const std::string lower = lower_case(name);
  const auto ends_in_word = [&](std::string_view word) {
    if (!lower.ends_with(word)) return false;
    const std::size_t start = lower.size() - word.size();
    return start == 0 || name[start] != lower[start] ||
           static_cast<signed char>(lower[start - 1]) < 'a';
  };
  return name == "#" ||
         std::ranges::any_of(
             std::initializer_list<std::string_view>{"id", "idx", "index", "barcode", "entrez"},
             ends_in_word);
}

/// Points out what is read as the options say, but looks as if something else were meant.
class Suspicions {
 public:
  Suspicions(const TableLayout& layout, const TextReader& reader, ImportSink& sink)
      : layout_(layout), dialect_(layout.dialect), sink_(sink) {
    for (const Line& line : dialect_.data) {
      Cells& cells = rows_.emplace_back();
      split_line(reader, line, dialect_.delimiter, cells);
      cells.resize(std::min(dialect_.width, kInspectedColumns));
    }
  }

  void note_triplets() const {
    const std::size_t first = dialect_.has_row_names && !dialect_.is_text_column[0] ? 1 : 0;
    if (dialect_.width < first + 2 || dialect_.width > kMaxTripletColumns || rows_.size() < 2)
      return;
    const bool has_text_ids = dialect_.is_text_column[first];
    if (has_text_ids ? is_distinct(first) : !holds_counts(first)) return;
    std::set<std::pair<std::string_view, std::string_view>> pairs;
    std::size_t zeros = 0;
    for (const Cells& row : rows_) {
      pairs.emplace(row[first], row[first + 1]);
      zeros += row.size() > first + 2 && to_count(row[first + 2], dialect_.mark) == 0 ? 1 : 0;
    }
    if (!holds_counts(first + 1) || 2 * pairs.size() <= rows_.size() || 2 * zeros >= rows_.size()) {
      return;
    }
    sink_.note_assumed(fmt::format(
        "each line is a dense sample, though it looks like a row, a column and a value; if it is, "
        "give --from triplets{}",
        has_text_ids ? " --ids" : ""));
  }

  void note_ids() const {
    for (std::size_t column = 0; rows_.size() > 1 && column < rows_[0].size(); ++column) {
      if (layout_.roles[column] != ColumnRole::value || !looks_like_ids(column)) continue;
      sink_.note_assumed(fmt::format(
          "{} holds values, though it looks like ids; for ids give {} {}",
          dialect_.column_phrase(column), layout_.name_column ? "--drop-columns" : "--id-column",
          dialect_.column_argument(column)));
      return;
    }
  }

 private:
  bool holds_counts(std::size_t column) const {
    return std::ranges::all_of(
        rows_, [&](const Cells& row) { return to_count(row[column], dialect_.mark).has_value(); });
  }

  bool is_distinct(std::size_t column) const {
    std::set<std::string_view> seen;
    return std::ranges::all_of(rows_,
                               [&](const Cells& row) { return seen.insert(row[column]).second; });
  }

  /// By its name, or because it is the first and counts up or dwarfs the others.
  bool looks_like_ids(std::size_t column) const {
    if (dialect_.width < 2 || !holds_counts(column)) return false;
    if (!dialect_.header.empty() && is_named_as_id(dialect_.header[column])) return true;
    if (column != 0 || !is_distinct(column)) return false;
    bool rises = rows_.size() >= 5;
    bool dwarfs = true;
    std::int64_t previous = -1;
    for (const Cells& row : rows_) {
      const std::int64_t id = *to_count(row[0], dialect_.mark);
      rises &= id > std::exchange(previous, id);
      const auto next = to_float<double>(row[1], dialect_.mark);
      dwarfs &= id >= 1000 && (!next || std::abs(next->value) < static_cast<double>(id) / 10);
    }
    return rises || dwarfs || rows_.size() >= 100;
  }

  const TableLayout& layout_;
  const Dialect& dialect_;
  ImportSink& sink_;
  std::vector<Cells> rows_;
};

/// A column that is the label or names the samples is kept already.
void keep_named_columns(TableLayout& layout, const ImportJob& job, const TextReader& reader) {
  const Dialect& dialect = layout.dialect;
  for (const std::string& name : names_to_keep(job.options)) {
    std::size_t column = 0;
    try {
      column = dialect.find_column("--keep", name, reader);
    } catch (const Error& error) {
      if (job.options.align == Align::none || std::ranges::count(dialect.header, name) != 0) throw;
      job.sink.note_unknown_keep(name, error.cause());
      continue;
    }
    if (layout.roles[column] == ColumnRole::dropped) {
      fail(ErrorCode::format, {.file = reader.name()},
           "{} is given to both --keep and --drop-columns", dialect.column_phrase(column));
    }
    if (layout.roles[column] == ColumnRole::value) layout.roles[column] = ColumnRole::kept;
  }
}

/// Whether each column has only empty cells and NA in the first lines, and so may yet hold words.
std::vector<bool> find_blank_columns(const Dialect& dialect, const TextReader& reader) {
  std::vector<bool> is_blank_column(dialect.width, true);
  Cells cells;
  for (const Line& line : dialect.data) {
    split_line(reader, line, dialect.delimiter, cells);
    for (std::size_t i = 0; i < std::min(cells.size(), dialect.width); ++i) {
      if (!is_blank_column[i] || unquoted(cells[i]).empty()) continue;
      is_blank_column[i] = !is_number(cells[i], DecimalMark::either) &&
                           number_for_word(cells[i]).value_or("nan") == "nan";
    }
  }
  return is_blank_column;
}

/// Applies --keep all, and tells the state what is known of the kept columns without a survey.
void keep_other_columns(TableLayout& layout, const ImportJob& job, const TextReader& reader) {
  TableState& state = job.state(TableState());
  const Dialect& dialect = layout.dialect;
  const bool takes_all = keeps_all(job.options);
  const std::vector<bool> is_blank_column = find_blank_columns(dialect, reader);
  const std::optional<Dataset> earlier = kept_before(job);
  std::unordered_set<std::string_view> seen;
  for (const std::string& name : dialect.header) {
    if (!seen.insert(name).second) layout.repeated_names.insert(name);
  }
  for (std::size_t column = 0; column < dialect.width; ++column) {
    ColumnRole& role = layout.roles[column];
    if (role != ColumnRole::kept && !(role == ColumnRole::value && takes_all)) continue;
    const std::string title = layout.title_of(column);
    const bool was_kept = earlier && earlier->contains(layout.field_name(column));
    // Words among mostly numbers are faults of their cells, unless the column is asked for by name.
    const auto known = state.kinds.find(title);
    const bool is_text =
        dialect.is_text_column[column] || (known != state.kinds.end() && known->second.has_words());
    if (is_text || was_kept || (is_blank_column[column] && !state.is_surveyed)) {
      role = ColumnRole::kept;
    }
    if (role != ColumnRole::kept) continue;
    layout.kept_columns.push_back(column);
    CellKinds& kinds = state.kinds[title];
    if (is_text) kinds.add_words();
    if (was_kept) kinds.add_stored((*earlier)[layout.field_name(column)]);
  }
}

void note_kept_columns(const TableLayout& layout, const ImportJob& job) {
  for (const std::size_t column : layout.kept_columns) {
    const std::string title = layout.title_of(column);
    const std::string phrase = layout.dialect.column_phrase(column);
    if (job.state(TableState()).kinds[title].needs_text() &&
        !layout.dialect.is_text_column[column]) {
      job.sink.note_assumed(phrase + " is kept as categories, since not all its cells are numbers");
    }
    const std::string name = layout.field_name(column);
    if (layout.dialect.header.empty() || name != layout.dialect.header[column]) {
      job.sink.note_assumed(fmt::format("{} is kept as the field {}", phrase, in_quotes(name)));
    }
  }
}

void assign_roles(TableLayout& layout, const ImportJob& job, const TextReader& reader) {
  const ConvertOptions& options = job.options;
  const Dialect& dialect = layout.dialect;
  std::vector<ColumnRole>& roles = layout.roles;
  roles.assign(dialect.width, ColumnRole::value);
  const auto assign = [&](std::string_view option, const std::string& wanted, ColumnRole role) {
    const std::size_t column = dialect.find_column(option, wanted, reader);
    if (roles[column] != ColumnRole::value && roles[column] != role) {
      fail(ErrorCode::format, {.file = reader.name()},
           "{} is given to more than one of --label, --id-column and --drop-columns",
           dialect.column_phrase(column));
    }
    if (const auto number = to_count(wanted); number && std::cmp_not_equal(*number, column)) {
      job.sink.note_assumed(fmt::format("{} {} is the column of that name, which is column {}",
                                        option, wanted, column));
    }
    roles[column] = role;
    return column;
  };
  if (options.label) layout.label_column = assign("--label", *options.label, ColumnRole::label);
  for (const std::string& name : options.drop_columns) {
    assign("--drop-columns", name, ColumnRole::dropped);
  }
  const bool has_no_names =
      options.id_column == "none" && std::ranges::count(dialect.header, "none") == 0;
  if (options.id_column && !has_no_names) {
    layout.name_column = assign("--id-column", *options.id_column, ColumnRole::name);
  }
  keep_named_columns(layout, job, reader);
  if (has_no_names) return;

  const std::size_t first_kept =
      std::ranges::find_if(roles, [](ColumnRole role) { return role != ColumnRole::dropped; }) -
      roles.begin();
  if (options.id_column) {
    if (roles[0] == ColumnRole::value && dialect.has_row_names && !dialect.is_text_column[0]) {
      roles[0] = ColumnRole::dropped;
      job.sink.note_left_out("the first column, which numbers the lines");
    }
  } else if (first_kept + 1 < roles.size() && roles[first_kept] == ColumnRole::value &&
             (first_kept == 0 ? dialect.has_row_names : dialect.is_text_column[first_kept])) {
    roles[first_kept] = ColumnRole::name;
    layout.name_column = first_kept;
    job.sink.note_assumed(
        fmt::format("{} names the rows",
                    first_kept == 0 ? "the first column" : dialect.column_phrase(first_kept)));
  }
}

void require_wanted_width(const TableLayout& layout, const ConvertOptions& options,
                          const TextReader& reader) {
  const auto values = static_cast<std::int64_t>(layout.value_columns);
  const std::int64_t wanted = options.transpose ? kAnySize : wanted_sample_size(options);
  if (wanted == kAnySize || wanted == values) return;
  const bool may_have_label = values == wanted + 1 && !options.label;
  reader.fail_at(layout.dialect.data.empty() ? 1 : layout.dialect.data[0].number,
                 "the line has {} values, but a sample of shape {} has {}{}", values,
                 shape_text(*options.shape), wanted,
                 may_have_label ? "; if one is the label, give --label" : "");
}

}  // namespace

std::string TableLayout::title_of(std::size_t column) const {
  const bool has_name = column < dialect.header.size() && !dialect.header[column].empty() &&
                        !repeated_names.contains(dialect.header[column]);
  return has_name ? dialect.header[column] : fmt::format("columns/{}", column);
}

std::string TableLayout::field_name(std::size_t column) const {
  const std::string title = title_of(column);
  const bool is_taken = title == kTensorField || (title == kLabelField && label_column) ||
                        (title == kSampleNameField && name_column);
  return is_taken ? "columns/" + title : title;
}

std::string TableLayout::advice_on_words(std::size_t column) const {
  std::string with_words;
  std::size_t count = 0;
  bool has_text_column = false;
  for (std::size_t i = 0; i < roles.size(); ++i) {
    has_text_column |= roles[i] == ColumnRole::value && dialect.is_text_column[i];
    // featureCounts ends its description of a gene with a number.
    const bool is_gene_length = i > 0 && i < dialect.header.size() &&
                                dialect.header[i - 1] == "Strand" && dialect.header[i] == "Length";
    const bool has_words =
        roles[i] == ColumnRole::value && (dialect.has_words[i] || is_gene_length);
    count += has_words ? 1 : 0;
    if ((!has_words && roles[i] != ColumnRole::dropped) || with_words.size() > 400) continue;
    with_words += (with_words.empty() ? "" : ",") + dialect.column_argument(i);
  }
  const bool may_hold_ids = column <= 1 && roles.size() <= kMaxTripletColumns && !label_column;
  const char* const on_ids = "; if a line holds two ids and a value, give --from triplets --ids";
  // Words among numbers are faults of their cells, and no reason to drop the columns.
  if (!dialect.has_words[column] || !has_text_column) {
    if (column == 0 && !name_column) return "; if the column names the samples, give --id-column 0";
    if (may_hold_ids && name_column && dialect.header.empty()) return on_ids;
    return is_keeping ? "; to keep the column as a field, add it to --keep" : "";
  }
  std::string advice =
      "; to keep the columns of words as fields, give --keep all; to leave them out, give "
      "--drop-columns " +
      with_words;
  if (count == 1 && !name_column) {
    advice = fmt::format("; if it names the samples, give --id-column {}{}", column, advice);
  }
  if (count == 1 && !label_column) {
    advice = fmt::format("; if it is the label, give --label {}{}", column, advice);
  }
  return may_hold_ids ? advice + on_ids : advice;
}

TableLayout find_table_layout(const ImportJob& job, TextReader& reader) {
  const ConvertOptions& options = job.options;
  const TextHead head = reader.head();
  TableLayout layout{find_dialect(reader, head, options)};
  for (const std::string& phrase : layout.dialect.assumed) job.sink.note_assumed(phrase);
  assign_roles(layout, job, reader);
  layout.is_keeping = !options.keep.empty();
  if (layout.is_keeping) {
    keep_other_columns(layout, job, reader);
    note_kept_columns(layout, job);
  }
  for (const ColumnRole role : layout.roles) {
    const bool is_value = role == ColumnRole::value;
    layout.value_columns += is_value ? 1 : 0;
    if (!is_value || layout.runs.empty() || layout.runs.back().role != role) {
      layout.runs.push_back({role, 0});
    }
    ++layout.runs.back().count;
  }
  if (layout.label_column) {
    const std::optional<Field> earlier = job.earlier_labels();
    bool& are_words = job.state(TableState()).labels_are_words;
    are_words = are_words || (earlier && !earlier->category_names().empty());
    are_words |= has_text_labels(layout.dialect, *layout.label_column, reader);
    layout.has_text_labels = are_words;
  }
  require_wanted_width(layout, options, reader);

  const Suspicions suspicions(layout, reader, job.sink);
  const bool is_meant = !options.format.empty() || options.label || options.id_column ||
                        !options.drop_columns.empty() || options.empty != EmptyCells::error ||
                        !names_to_keep(options).empty();
  if (!is_meant) suspicions.note_triplets();
  if (!options.id_column) suspicions.note_ids();
  layout.dialect.data = {};
  start_at_data(layout.dialect, reader);
  return layout;
}

}  // namespace spmap::detail
