#include "view/column_labels.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "dataset/column_data.hpp"
#include "dataset/column_merge.hpp"

namespace spmap {
namespace detail {
namespace {

Names inherited_names(const std::vector<MappedLabels>& sources, std::int64_t width) {
  Names names(static_cast<std::size_t>(width));
  for (const MappedLabels& source : sources) {
    const Names own = source.labels.columns.read(source.place.field, "column");
    source.columns->for_each([&](std::size_t column, std::size_t old_column) {
      if (names[column].empty() && old_column < own.size()) names[column] = own[old_column];
    });
  }
  return names;
}

/// Each source is taken before it is filled up to its own width, which would turn integers into
/// floats.
Dataset inherited_column_data(const std::vector<MappedLabels>& sources, std::int64_t width) {
  std::vector<ColumnSource> all;
  for (const MappedLabels& source : sources) {
    for (const auto& read : source.labels.column_data) {
      if (std::optional<Dataset> data = read()) all.push_back({*std::move(data), source.columns});
    }
  }
  return in_column_data(sources[0].place, [&] { return view_column_data(all, width); });
}

}  // namespace

MappedLabels::MappedLabels(const View& view, const ViewField& field, SharedColumnMap map)
    : place(view.place(field)),
      labels(field.keeps_first_axis() ? field.labels : Labels()),
      columns(std::move(map)) {}

void inherit_labels(std::vector<MappedLabels> sources, Labels& labels) {
  const auto shared = std::make_shared<const std::vector<MappedLabels>>(std::move(sources));
  const std::int64_t width = labels.width;
  if (std::ranges::any_of(*shared, [](const auto& each) { return !each.labels.columns.empty(); })) {
    labels.columns.add(shared->front().place.file,
                       [shared, width] { return inherited_names(*shared, width); });
  }
  if (std::ranges::any_of(*shared,
                          [](const auto& each) { return !each.labels.column_data.empty(); })) {
    labels.column_data = {[shared, width] { return inherited_column_data(*shared, width); }};
  }
}

void map_columns(ViewField& field, const SharedColumnMap& map, bool negative_gaps) {
  FieldSchema mapped = field.schema;
  mapped.sample_shape[0] = map->new_width();
  check_schema({mapped});
  const SharedStep step = select_columns_step(field.schema, map, negative_gaps);
  for (FieldPart& part : field.parts) {
    // Those steps then have fewer values to change. A cast would spoil a negative gap.
    const std::size_t place = negative_gaps ? part.steps.size() : start_of_value_steps(part.steps);
    part.steps.insert(part.steps.begin() + static_cast<std::ptrdiff_t>(place), step);
  }
  field.schema = std::move(mapped);
  if (field.schema.kind == FieldKind::sparse) {
    field.index_dtype = index_dtype_for(unit_size(field.schema));
  }
  field.labels = {.width = map->new_width(), .categories = std::move(field.labels.categories)};
}

}  // namespace detail

Dataset Field::column_data() const {
  return detail::inherited_column_data({{*view_, view_->fields[position_], nullptr}},
                                       detail::width_of(schema()));
}

}  // namespace spmap
