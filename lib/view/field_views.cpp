// The views of a Field that add a step: checking their arguments, and what the field is afterwards.

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "dataset/hints.hpp"
#include "view/column_labels.hpp"

namespace spmap {
namespace detail {
namespace {

/// A copy of `field` that `change` has been applied to. Errors name the file and the field.
template <class Change>
Field changed(const Field& field, const Change& change) {
  const View& view = ViewAccess::view(field);
  view.check_has_samples();
  ViewField copy = ViewAccess::field(field);
  at_place(view.place(copy), [&] { change(copy); });
  return only_field(view, std::move(copy))[field.name()];
}

void require_columns(const FieldSchema& field) {
  if (field.kind != FieldKind::ragged && !field.sample_shape.empty()) return;
  fail(ErrorCode::wrong_type, "it is {}, and so has no columns", describe(field));
}

/// Gives the field a float type, and the step. Its values are then no categories any more.
void add_arithmetic(ViewField& field, std::string_view name, const SharedStep& step) {
  DType& dtype = field.schema.dtype;
  if (field.schema.kind != FieldKind::sparse || is_complex(dtype)) {
    fail(ErrorCode::wrong_type, "{} takes a sparse field of real numbers, not {}", name,
         describe(field.schema));
  }
  if (dtype != DType::float32 && dtype != DType::float64) {
    dtype = DType::float32;
    field.add_step(cast_step(dtype));
  }
  field.add_step(step);
  field.labels.categories = {};
  drop_value_hints(field.schema.hints);
}

void add_scale(ViewField& field, std::span<const double> factors) {
  for (std::size_t column = 0; column < factors.size(); ++column) {
    if (std::isfinite(factors[column])) continue;
    fail(ErrorCode::invalid_argument,
         "the factor{} is {}; factors must be finite, since zeros stay zeros",
         factors.size() == 1 ? "" : fmt::format(" of column {}", column), factors[column]);
  }
  add_arithmetic(field, "scale", scale_step(field.schema, {factors.begin(), factors.end()}));
}

void select(const Field& source, std::span<const std::int64_t> columns, ViewField& field) {
  const auto map =
      std::make_shared<const ColumnMap>(ColumnMap::choosing(columns, width_of(field.schema)));
  std::int64_t next = 0;
  if (std::ssize(columns) != width_of(field.schema) ||
      std::ranges::any_of(columns, [&](std::int64_t column) { return column != next++; })) {
    mark_stale_columns(field.schema);
  }
  map_columns(field, map);
  inherit_labels({{ViewAccess::view(source), ViewAccess::field(source), map}}, field.labels);
}

std::vector<std::int64_t> find_columns(const Names& known, const Names& wanted, Missing missing) {
  if (known.empty()) {
    fail(ErrorCode::invalid_argument, "its columns have no names, so choose them by number");
  }
  std::unordered_map<std::string_view, std::vector<std::int64_t>> carriers;
  for (const std::string& name : wanted) carriers[name];
  for (std::size_t column = 0; column < known.size(); ++column) {
    const auto found = carriers.find(known[column]);
    if (found != carriers.end()) found->second.push_back(static_cast<std::int64_t>(column));
  }
  std::vector<std::int64_t> columns;
  for (const std::string& name : wanted) {
    const std::vector<std::int64_t>& numbers = carriers[name];
    if (numbers.size() > 1) {
      fail(ErrorCode::invalid_argument, "the columns {} are all named {}; choose by number",
           shape_text(numbers), in_quotes(name));
    }
    if (numbers.empty() && missing == Missing::error) {
      const auto others =
          std::ranges::count_if(carriers, [](const auto& each) { return each.second.empty(); }) - 1;
      fail(ErrorCode::unknown_field,
           "there is no column {}{}; with missing='zero', such columns are zeros", in_quotes(name),
           others == 0 ? "" : fmt::format(", nor {} more of those asked for", others));
    }
    columns.push_back(numbers.empty() ? kNoColumn : numbers[0]);
  }
  return columns;
}

}  // namespace
}  // namespace detail

Field Field::select_columns(std::span<const std::int64_t> columns, Missing missing) const {
  using namespace detail;
  return changed(*this, [&](ViewField& field) {
    require_columns(field.schema);
    const std::int64_t width = width_of(field.schema);
    std::vector<std::int64_t> numbers;
    for (const std::int64_t column : columns) {
      if (column < -width || (column >= width && missing == Missing::error)) {
        fail(ErrorCode::out_of_range, "column {} is out of range for {} columns", column, width);
      }
      numbers.push_back(column < 0 ? column + width : column < width ? column : kNoColumn);
    }
    select(*this, numbers, field);
  });
}

Field Field::select_columns(const std::vector<std::string>& names, Missing missing) const {
  using namespace detail;
  return changed(*this, [&](ViewField& field) {
    require_columns(field.schema);
    select(*this, find_columns(column_names(), names, missing), field);
    field.labels.columns = NameLists::of(view_->set->name(), names);  // Those of the gaps too.
  });
}

Field Field::top_k(std::int64_t k) const {
  using namespace detail;
  return changed(*this, [k](ViewField& field) {
    if (field.schema.kind == FieldKind::ragged) {
      fail(ErrorCode::wrong_type, "top_k takes a sparse or dense field, not {}",
           describe(field.schema));
    }
    if (k < 0) fail(ErrorCode::invalid_argument, "k must not be negative, as {} is", k);
    field.add_step(top_k_step(k));
  });
}

Field Field::normalize(Norm norm, double total) const {
  using namespace detail;
  return changed(*this, [&](ViewField& field) {
    if (!std::isfinite(total) || total <= 0) {
      fail(ErrorCode::invalid_argument, "total must be positive and finite, not {}", total);
    }
    add_arithmetic(field, "normalize", normalize_step(norm, total));
  });
}

Field Field::log1p() const {
  using namespace detail;
  return changed(*this, [](ViewField& field) { add_arithmetic(field, "log1p", log1p_step()); });
}

Field Field::scale(std::span<const double> factors) const {
  using namespace detail;
  return changed(*this, [factors](ViewField& field) {
    require_columns(field.schema);
    if (std::ssize(factors) != width_of(field.schema)) {
      fail(ErrorCode::invalid_argument, "there are {} factors for {} columns", factors.size(),
           width_of(field.schema));
    }
    add_scale(field, factors);
  });
}

Field Field::scale(double factor) const {
  using namespace detail;
  return changed(*this, [factor](ViewField& field) { add_scale(field, {&factor, 1}); });
}

}  // namespace spmap
