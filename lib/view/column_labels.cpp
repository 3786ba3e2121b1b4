#include "view/column_labels.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "spmap/writer.hpp"

namespace spmap {
namespace detail {
namespace {

/// Column data, and which of its samples is about each column.
struct ColumnSource {
  Dataset data;
  SharedColumns rows;  ///< Null for 0, 1, 2, ...

  std::int64_t row_of(std::size_t column) const {
    const std::int64_t row = rows ? (*rows)[column] : static_cast<std::int64_t>(column);
    return row < data.size() ? row : kNoColumn;
  }
};

/// An aligned concatenation makes it NaN, -1 or empty in every field.
Dataset sample_without_fields() {
  const Batch any{{"any", Tensor::dense({1}, std::vector<std::int8_t>{0})}};
  return restore(serialize(any)).select({});
}

bool has_categories(const Field& field) {
  return !ViewAccess::field(field).labels.categories.empty();
}

bool holds_text(const Field& field) {
  return field.schema().content == Content::utf8 ||
         (has_categories(field) && field.shape().size() == 1);
}

/// AnnData stores a column of strings as categories if some repeat, so files differ in that.
Dataset as_strings(const Dataset& entry) {
  const Field field = entry.fields()[0];
  if (!has_categories(field)) return entry;
  const FieldSchema schema{
      field.name(), FieldKind::ragged, DType::uint8, {kAnySize}, Content::utf8};
  return restore(
      serialize(Batch{{field.name(), Tensor::strings(read_as_text(field))}}, {.schema = {schema}}));
}

bool can_join(const Field& first, const Field& other) {
  if (holds_text(first) && holds_text(other)) return true;
  return first.kind() == other.kind() && first.schema().content == other.schema().content &&
         first.schema().sample_shape == other.schema().sample_shape &&
         has_categories(first) == has_categories(other);
}

/// A dataset with the one field `key`, which some source has.
Dataset merge_entry(const std::vector<ColumnSource>& sources, const std::string& key,
                    std::int64_t width) {
  std::vector<std::int64_t> rows(static_cast<std::size_t>(width), kNoColumn);
  std::vector<Dataset> parts;
  std::int64_t samples = 0;
  std::int64_t unfilled = width;
  for (const ColumnSource& source : sources) {
    if (!source.data.contains(key)) continue;
    if (!parts.empty() && !can_join(parts[0][key], source.data[key])) continue;
    const std::int64_t unfilled_before = unfilled;
    for (std::size_t column = 0; column < rows.size(); ++column) {
      if (rows[column] != kNoColumn || source.row_of(column) == kNoColumn) continue;
      rows[column] = samples + source.row_of(column);
      --unfilled;
    }
    // A source that adds nothing must not change the type.
    if (unfilled == unfilled_before && !parts.empty()) continue;
    parts.push_back(source.data.select({key}));
    samples += source.data.size();
  }
  const auto has_strings = [&](const Dataset& part) {
    return part[key].schema().content == Content::utf8;
  };
  if (std::ranges::any_of(parts, has_strings)) {
    std::ranges::transform(parts, parts.begin(), as_strings);
  }
  if (unfilled != 0) parts.push_back(sample_without_fields());
  std::ranges::replace(rows, kNoColumn, samples);
  return (parts.size() == 1 ? parts[0] : concatenate(parts, {.align = Align::union_})).subset(rows);
}

Dataset merge_sources(const std::vector<ColumnSource>& sources, std::int64_t width) {
  std::optional<Dataset> merged;
  for (const ColumnSource& source : sources) {
    // The usual case takes no time or memory for each column.
    const bool covers_all = !source.rows && source.data.size() >= width;
    for (const Field& field : source.data.fields()) {
      const std::string& key = field.name();
      if (merged && merged->contains(key)) continue;
      const Dataset entry =
          covers_all ? source.data.select({key}).slice(0, width) : merge_entry(sources, key, width);
      merged = merged ? merged->assign({{key, entry[key]}}) : entry;
    }
  }
  return merged ? *merged : sample_without_fields().slice(0, 0);
}

/// Not yet filled up to the field's width, which would turn integers into floats.
void add_sources(const Field& field, const SharedColumns& columns,
                 std::vector<ColumnSource>& sources) {
  const ViewField& own = ViewAccess::field(field);
  if (!own.keeps_first_axis()) return;
  for (const auto& read : own.labels.column_data) {
    if (std::optional<Dataset> data = read()) sources.push_back({*std::move(data), columns});
  }
}

}  // namespace

std::function<Dataset()> chosen_column_data(std::vector<ChosenColumns> sources) {
  return [chosen = std::move(sources)] {
    std::vector<ColumnSource> all;
    for (const ChosenColumns& each : chosen) add_sources(each.field, each.columns, all);
    return merge_sources(all, std::ssize(*chosen.front().columns));
  };
}

Names read_as_text(const Field& field) {
  const bool are_integers =
      field.shape().size() == 1 && field.kind() == FieldKind::dense &&
      (is_signed_integer(field.dtype()) || is_unsigned_integer(field.dtype()));
  if (!are_integers && field.schema().content != Content::utf8) {
    fail(ErrorCode::wrong_type, "it is {}; expected strings, categories or integers",
         describe(field.schema()));
  }
  const Tensor all = field.load(true);
  Names texts;
  if (!are_integers) {
    for (std::int64_t i = 0; i < all.samples(); ++i) texts.emplace_back(all.string_at(i));
    return texts;
  }
  const Names categories = field.category_names();
  const Array numbers = cast(all.values, DType::int64);
  for (const std::int64_t number : numbers.as<std::int64_t>()) {
    const bool is_named = number >= 0 && number < std::ssize(categories);
    texts.push_back(categories.empty() ? std::to_string(number)
                    : is_named         ? categories[static_cast<std::size_t>(number)]
                                       : "");
  }
  return texts;
}

void choose_columns(ViewField& field, std::vector<std::int64_t> columns) {
  const std::int64_t width = std::ssize(columns);
  if (width > kInt32Max) {
    fail(ErrorCode::invalid_argument, "at most {} columns can be chosen, not {}", kInt32Max, width);
  }
  FieldSchema chosen = field.schema;
  chosen.sample_shape[0] = width;
  check_schema({chosen});
  const SharedStep step = select_columns_step(field.schema, std::move(columns));
  for (FieldPart& part : field.parts) {
    // What changes each value by itself gives the same afterwards, and has fewer values to change.
    auto place = part.steps.end();
    while (place != part.steps.begin() && place[-1]->reach() == Step::Reach::value) --place;
    part.steps.insert(place, step);
  }
  field.schema = std::move(chosen);
  if (field.schema.kind == FieldKind::sparse) {
    field.index_dtype = index_dtype_for(unit_size(field.schema));
  }
  field.labels = {.width = width, .categories = std::move(field.labels.categories)};
}

}  // namespace detail

Dataset Field::column_data() const {
  std::vector<detail::ColumnSource> sources;
  detail::add_sources(*this, nullptr, sources);
  return detail::merge_sources(sources, detail::width_of(schema()));
}

}  // namespace spmap
