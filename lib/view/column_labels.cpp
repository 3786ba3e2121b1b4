#include "view/column_labels.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "dataset/column_data.hpp"

namespace spmap {
namespace detail {
namespace {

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
    const Field& first = chosen.front().field;
    return in_column_data({ViewAccess::view(first).set->name(), first.name()}, [&] {
      return view_column_data(all, std::ssize(*chosen.front().columns));
    });
  };
}

Names read_as_text(const Field& field) {
  const bool are_integers =
      field.shape().size() == 1 && field.kind() == FieldKind::dense &&
      (is_signed_integer(field.dtype()) || is_unsigned_integer(field.dtype()));
  if (!are_integers && field.schema().content == Content::numbers) {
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
  return detail::in_column_data({view_->set->name(), name()}, [&] {
    return detail::view_column_data(sources, detail::width_of(schema()));
  });
}

}  // namespace spmap
