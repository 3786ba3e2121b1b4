// The views of a Dataset that choose its samples and its fields. None copies a sample.

#include <algorithm>
#include <map>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "dataset/hints.hpp"
#include "dataset/view.hpp"
#include "spmap/writer.hpp"

namespace spmap {
namespace detail {
namespace {

/// Applies `choose` to the view's rows, and once to each other map that its fields have.
/// `keeps_all` says that it chooses every sample, in order.
template <class Choose>
Dataset with_rows(const View& view, bool keeps_all, const Choose& choose) {
  View chosen{view.set, choose(view.rows), view.fields};
  std::map<const RowMap*, std::shared_ptr<const RowMap>> known;
  for (ViewField& field : chosen.fields) {
    if (!keeps_all) mark_stale_columns(field.schema);
    if (!field.own_rows) continue;
    std::shared_ptr<const RowMap>& rows = known[field.own_rows.get()];
    if (!rows) rows = std::make_shared<const RowMap>(choose(*field.own_rows));
    field.own_rows = rows;
  }
  return ViewAccess::dataset(std::move(chosen));
}

/// The rows that `field` has in `view`, as ViewField::own_rows. Fields with the same rows share
/// them, since every subset takes memory for each map.
std::shared_ptr<const RowMap> rows_to_assign(const View& view, const Field& field) {
  const ViewField& assigned = ViewAccess::field(field);
  const RowMap& rows = ViewAccess::view(field).rows_of(assigned);
  if (assigned.parts.back().end == view.set->samples() && rows.is_same_as(view.rows)) return {};
  for (const ViewField& other : view.fields) {
    if (other.own_rows && other.own_rows->is_same_as(rows)) return other.own_rows;
  }
  return std::make_shared<const RowMap>(rows);
}

Shape resolve_sample_shape(const FieldSchema& field, Shape wanted) {
  if (field.kind != FieldKind::ragged) return resolve_shape(std::move(wanted), field.sample_shape);
  if (wanted.empty() || wanted[0] != kAnySize) {
    fail(ErrorCode::invalid_argument, "a ragged sample keeps its open first size, unlike {}",
         shape_text(wanted));
  }
  wanted.erase(wanted.begin());
  return with_sample_axis(kAnySize, resolve_shape(wanted, inner_sizes(field.sample_shape)));
}

}  // namespace
}  // namespace detail

Dataset Dataset::subset(Rows rows) const {
  view_->check_rows(rows);
  std::int64_t next = 0;
  const bool keeps_all = std::ssize(rows) == size() &&
                         std::ranges::all_of(rows, [&](std::int64_t row) { return row == next++; });
  return detail::with_rows(*view_, keeps_all, [rows](const detail::RowMap& all) {
    std::vector<std::int64_t> translated(rows.size());
    all.translate(rows, translated.data());
    return detail::RowMap::list(std::move(translated));
  });
}

Dataset Dataset::slice(std::int64_t first, std::int64_t last) const {
  view_->check_range(first, last);
  return detail::with_rows(*view_, last - first == size(),
                           [&](const detail::RowMap& all) { return all.slice(first, last); });
}

Dataset Dataset::select(const std::vector<std::string>& fields) const {
  detail::View view{view_->set, view_->rows, {}};
  for (const std::string& name : fields) {
    if (std::ranges::count(fields, name) > 1) {
      detail::fail(ErrorCode::invalid_argument, {.file = view.set->name()},
                   "field {} is selected twice", detail::in_quotes(name));
    }
    view.fields.push_back(view_->fields[view_->position_of(name)]);
  }
  return detail::ViewAccess::dataset(std::move(view));
}

Dataset Dataset::drop(const std::vector<std::string>& fields) const {
  for (const std::string& name : fields) view_->position_of(name);
  detail::View view = *view_;
  std::erase_if(view.fields, [&](const detail::ViewField& field) {
    return std::ranges::count(fields, field.schema.name) != 0;
  });
  return detail::ViewAccess::dataset(std::move(view));
}

Dataset Dataset::assign(const std::vector<std::pair<std::string, Field>>& fields) const {
  using namespace detail;
  view_->check_has_samples();
  View view = *view_;
  Schema given;
  for (const auto& [name, field] : fields) {
    const View& source = ViewAccess::view(field);
    at_place({.field = name}, [&] { source.check_has_samples(); });
    if (source.rows.size() != size()) {
      fail(ErrorCode::invalid_argument, {view.set->name(), name},
           "it has {} samples, but the dataset that it is assigned to has {}", source.rows.size(),
           size());
    }
    ViewField assigned = ViewAccess::field(field);
    assigned.schema.name = name;
    assigned.own_rows = rows_to_assign(view, field);
    given.push_back(assigned.schema);
    (contains(name) ? view.fields[view.position_of(name)] : view.fields.emplace_back()) =
        std::move(assigned);
  }
  Dataset result = ViewAccess::dataset(std::move(view));
  at_place({.file = view_->set->name()}, [&] {
    check_schema(given);
    check_schema(result.schema());
  });
  return result;
}

Dataset Dataset::assign(const Batch& fields) const {
  std::vector<std::pair<std::string, Field>> copies;
  for (const auto& [name, tensor] : fields.fields) {
    copies.emplace_back(name, restore(serialize(Batch{{name, tensor}}))[name]);
  }
  return assign(copies);
}

Dataset Dataset::reshape(std::string_view field, Shape sample_shape) const {
  view_->check_has_samples();
  detail::View view = *view_;
  detail::ViewField& changed = view.fields[view.position_of(field)];
  detail::at_place(view.place(changed), [&] {
    changed.schema.sample_shape =
        detail::resolve_sample_shape(changed.schema, std::move(sample_shape));
    detail::check_schema({changed.schema});
  });
  return detail::ViewAccess::dataset(std::move(view));
}

Field Field::reshape(Shape sample_shape) const {
  return detail::only_field(*view_, view_->fields[position_])
      .reshape(name(), std::move(sample_shape))[name()];
}

}  // namespace spmap
