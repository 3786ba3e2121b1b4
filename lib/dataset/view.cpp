// The views of a Dataset, which copy no sample: subsets, splits, selections, reshapes and
// concatenations.

#include "dataset/view.hpp"

#include <cmath>
#include <numeric>

#include "core/fail.hpp"
#include "core/permutation.hpp"
#include "core/schema.hpp"
#include "dataset/manifest.hpp"
#include "spmap/progress.hpp"

namespace spmap {
namespace detail {

RowMap RowMap::range(std::int64_t first, std::int64_t count) {
  RowMap map;
  map.add({0, count, first, {}});
  return map;
}

RowMap RowMap::list(std::vector<std::int64_t> rows) {
  RowMap map;
  const std::int64_t count = std::ssize(rows);
  map.add({0, count, 0, std::move(rows)});
  return map;
}

void RowMap::add(Segment segment) {
  if (segment.count == 0) return;
  segment.start = size_;
  size_ += segment.count;
  if (!segments_.empty()) {
    Segment& last = segments_.back();
    if (last.rows.empty() && segment.rows.empty() && last.shift + last.count == segment.shift) {
      last.count += segment.count;
      return;
    }
  }
  segments_.push_back(std::move(segment));
}

std::vector<RowMap::Segment>::const_iterator RowMap::segment_of(std::int64_t row) const {
  if (segments_.size() == 1) return segments_.begin();
  return std::ranges::upper_bound(segments_, row, {}, &Segment::start) - 1;
}

void RowMap::translate(Rows rows, std::int64_t* out) const {
  for (const std::int64_t row : rows) {
    const Segment& segment = *segment_of(row);
    *out++ = segment.at(row - segment.start);
  }
}

RowMap RowMap::slice(std::int64_t first, std::int64_t end) const {
  RowMap map;
  while (first < end) {
    Segment part = *segment_of(first);
    const std::int64_t skipped = first - part.start;
    part.count = std::min(part.count - skipped, end - first);
    if (part.rows.empty()) {
      part.shift += skipped;
    } else {
      part.rows =
          part.rows.slice(static_cast<std::size_t>(skipped), static_cast<std::size_t>(part.count));
    }
    first += part.count;
    map.add(std::move(part));
  }
  return map;
}

void RowMap::append(const RowMap& other, std::int64_t shift) {
  for (Segment segment : other.segments_) {
    segment.shift += shift;
    add(std::move(segment));
  }
}

namespace {

Dataset with_rows(const View& view, RowMap rows) {
  return ViewAccess::dataset({view.set, std::move(rows), view.fields});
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

std::vector<FieldInfo> field_infos(const Dataset& data) {
  std::vector<FieldInfo> infos;
  for (const Field& field : data.fields()) {
    infos.push_back({.schema = field.schema(), .open_width = field.has_open_width()});
  }
  return infos;
}

std::vector<StoredField> common_fields(const std::vector<Dataset>& parts) {
  std::vector<FieldInfo> infos = field_infos(parts.front());
  for (const Dataset& part : parts) {
    const View& view = ViewAccess::view(part);
    view.check_has_samples();
    at_place({.file = view.set->name()}, [&] { merge_fields(infos, field_infos(part), false); });
  }
  std::vector<StoredField> fields;
  fields.reserve(infos.size());
  for (FieldInfo& info : infos) fields.push_back({std::move(info)});
  return fields;
}

void add_files(const View& view, ShardSet::Contents& all) {
  const ShardSet::Contents& added = view.set->contents();
  std::ranges::copy(added.origins, std::back_inserter(all.origins));
  for (const auto& shard : added.shards) {
    all.shards.push_back(shard);
    all.digest = all.digest.followed_by(shard->digest());
  }
  for (StoredField& field : all.fields) {
    const ViewField& own = view.fields[view.position_of(field.info.schema.name)];
    const StoredField& stored = view.stored(own);
    field.add(
        {stored.info.entries, stored.size_bytes, 0, stored.info.encoding, stored.info.index_dtype});
    field.keeps_column_names &= stored.keeps_column_names && view.keeps_first_axis(own);
  }
}

}  // namespace
}  // namespace detail

Dataset Dataset::subset(Rows rows) const {
  view_->check_rows(rows);
  std::vector<std::int64_t> translated(rows.size());
  view_->rows.translate(rows, translated.data());
  return detail::with_rows(*view_, detail::RowMap::list(std::move(translated)));
}

Dataset Dataset::slice(std::int64_t first, std::int64_t last) const {
  view_->check_range(first, last);
  return detail::with_rows(*view_, view_->rows.slice(first, last));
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
  return detail::ViewAccess::dataset(*view_).reshape(name(), std::move(sample_shape))[name()];
}

Dataset concatenate(const std::vector<Dataset>& parts, const ConcatenateOptions& /*options*/) {
  using namespace detail;
  if (parts.empty()) fail(ErrorCode::invalid_argument, "there are no datasets to concatenate");
  if (parts.size() == 1) return parts.front();
  ShardSet::Contents all{.fields = common_fields(parts), .attributes = parts.front().attributes()};
  for (const Dataset& part : parts) add_files(ViewAccess::view(part), all);
  View view = View::of_all(std::move(all));
  for (const StoredField& field : view.set->contents().fields) {
    const std::string& name = field.info.schema.name;
    if (field.keeps_column_names) view.set->check_names(name, &FieldInfo::column_names);
    view.set->check_names(name, &FieldInfo::category_names);
  }
  view.rows = RowMap();
  std::int64_t shift = 0;
  for (const Dataset& part : parts) {
    view.rows.append(ViewAccess::view(part).rows, shift);
    shift += ViewAccess::view(part).set->samples();
  }
  return ViewAccess::dataset(std::move(view));
}

}  // namespace spmap
