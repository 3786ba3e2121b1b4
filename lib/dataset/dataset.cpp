// Dataset and Field: what they say of themselves, and gather(), with which the way of a batch
// begins.

#include "spmap/dataset.hpp"

#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "core/schema.hpp"
#include "dataset/view.hpp"

namespace spmap {
namespace detail {

bool View::gather(const ViewField& field, Rows wanted, const TensorFormat& format, Tensor& out,
                  std::int64_t most_values) const {
  const LocatedRows located = locate(field, wanted);
  const auto gather_into = [&](Tensor& tensor) {
    return set->disk_waits(field.stored).watch(located.samples, [&] {
      return gather_samples(located.samples, field.schema, stored(field).info.index_dtype,
                            located.numbers, tensor, most_values);
    });
  };
  if (is_stored_format(field.schema, format)) return gather_into(out);
  if (field.schema.content != Content::numbers &&
      format.dtype.value_or(DType::uint8) != DType::uint8) {
    fail(ErrorCode::wrong_type, place(field), "strings cannot be cast to {}",
         name_of(*format.dtype));
  }
  Tensor gathered;
  if (!gather_into(gathered)) return false;
  try {
    convert_gathered(gathered, format, located.numbers, out);
  } catch (const Error& error) {
    throw placed(place(field), error);
  } catch (const std::bad_alloc& error) {
    const std::string cause =
        fmt::format("a batch of {} samples of the shape {}: {}; {}", wanted.size(),
                    shape_text(field.schema.sample_shape), error.what(),
                    format.layout == Layout::dense ? "take fewer samples, or keep them sparse"
                                                   : "take fewer samples");
    throw OutOfMemory(Error(ErrorCode::io, place(field), cause).what());
  }
  return true;
}

LocatedRows View::locate(const ViewField& field, Rows wanted) const {
  if (!has_all_rows()) {
    thread_local std::vector<std::int64_t> translated;
    rows.translate(wanted, room_in(translated, wanted.size()));
    wanted = Rows(translated).first(wanted.size());
  }
  thread_local std::vector<SampleRef> samples;
  set->locate(field.stored, wanted, room_in(samples, wanted.size()));
  return {SampleRefs(samples).first(wanted.size()), {0, wanted}};
}

void View::check_rows(Rows wanted) const {
  check_has_samples();
  const auto size = static_cast<std::uint64_t>(rows.size());
  for (const std::int64_t row : wanted) {
    if (static_cast<std::uint64_t>(row) < size) continue;
    fail(ErrorCode::out_of_range, {.file = set->name()}, "sample {} is out of range for {} samples",
         row, size);
  }
}

void View::check_range(std::int64_t first, std::int64_t end) const {
  check_has_samples();
  if (first >= 0 && first <= end && end <= rows.size()) return;
  fail(ErrorCode::out_of_range, {.file = set->name()},
       "samples {} to {} are out of range for {} samples", first, end, rows.size());
}

void View::check_has_samples() const {
  if (set->has_sample_axis()) return;
  fail(ErrorCode::wrong_type, {.file = set->name()},
       "it is one tensor of rank 1, which has no sample axis; load it whole");
}

View View::of_all(ShardSet::Contents contents) {
  View view{std::make_shared<const ShardSet>(std::move(contents)), {}, {}};
  view.rows = RowMap::range(0, view.set->samples());
  for (const StoredField& field : view.set->contents().fields) {
    view.fields.push_back({view.fields.size(), field.info.schema});
  }
  return view;
}

bool View::keeps_first_axis(const ViewField& field) const noexcept {
  return width_of(field.schema) == width_of(stored(field).info.schema);
}

std::size_t View::position_of(std::string_view field) const {
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (fields[i].schema.name == field) return i;
  }
  Schema schema;
  for (const ViewField& known : fields) schema.push_back(known.schema);
  fail(ErrorCode::unknown_field, {.file = set->name()}, "there is no field {}; the fields are {}",
       in_quotes(field), names_text(schema));
}

std::vector<std::int64_t> row_range(std::int64_t first, std::int64_t end) {
  std::vector<std::int64_t> rows(static_cast<std::size_t>(end - first));
  std::iota(rows.begin(), rows.end(), first);
  return rows;
}

}  // namespace detail

void Field::gather(Rows rows, Tensor& out, const TensorFormat& format) const {
  view_->check_rows(rows);
  view_->gather(view_->fields[position_], rows, format, out);
}

Tensor Field::gather(Rows rows, const TensorFormat& format) const {
  Tensor out;
  gather(rows, out, format);
  return out;
}

void Dataset::gather(Rows rows, Batch& out) const {
  view_->check_rows(rows);
  out.fields.resize(view_->fields.size());
  for (std::size_t i = 0; i < out.fields.size(); ++i) {
    out.fields[i].first = view_->fields[i].schema.name;
    view_->gather(view_->fields[i], rows, {}, out.fields[i].second);
  }
}

Batch Dataset::gather(Rows rows) const {
  Batch out;
  gather(rows, out);
  return out;
}

Dataset::Dataset(std::shared_ptr<const detail::View> view) : view_(std::move(view)) {}

std::int64_t Dataset::size() const noexcept { return view_->rows.size(); }
bool Dataset::has_sample_axis() const noexcept { return view_->set->has_sample_axis(); }
std::string Dataset::digest() const { return view_->set->contents().digest.hex(); }

const std::string& Dataset::attributes() const noexcept {
  return view_->set->contents().attributes;
}

std::uint64_t Dataset::format_version() const noexcept {
  return view_->set->contents().origins.front()->head->header().version;
}

std::vector<Field> Dataset::fields() const {
  std::vector<Field> all;
  for (std::size_t i = 0; i < view_->fields.size(); ++i) all.push_back(Field(view_, i));
  return all;
}

Schema Dataset::schema() const {
  Schema all;
  for (const detail::ViewField& field : view_->fields) all.push_back(field.schema);
  return all;
}

bool Dataset::contains(std::string_view field) const noexcept {
  return std::ranges::any_of(view_->fields, [field](const detail::ViewField& known) {
    return known.schema.name == field;
  });
}

Field Dataset::operator[](std::string_view field) const {
  return {view_, view_->position_of(field)};
}

std::vector<ShardInfo> Dataset::shards() const {
  std::vector<ShardInfo> all;
  for (const auto& shard : view_->set->contents().shards) all.push_back(shard->info());
  return all;
}

std::vector<OriginInfo> Dataset::origins() const {
  std::vector<OriginInfo> all;
  for (const auto& origin : view_->set->contents().origins) {
    const detail::Metadata& metadata = origin->head->metadata();
    detail::Digest digest = metadata.is_manifest ? detail::Digest() : origin->head->header().digest;
    for (const detail::ShardEntry& shard : metadata.shards)
      digest = digest.followed_by(shard.digest);
    all.push_back({origin->name, digest.hex()});
  }
  return all;
}

Field::Field(std::shared_ptr<const detail::View> view, std::size_t position)
    : view_(std::move(view)), position_(position) {}

const FieldSchema& Field::schema() const noexcept { return view_->fields[position_].schema; }

Shape Field::shape() const {
  if (!view_->set->has_sample_axis()) return schema().sample_shape;
  return detail::with_sample_axis(view_->rows.size(), schema().sample_shape);
}

Encoding Field::encoding() const noexcept {
  return view_->stored(view_->fields[position_]).info.encoding;
}

DType Field::index_dtype() const noexcept {
  return view_->stored(view_->fields[position_]).info.index_dtype;
}

std::uint64_t Field::size_bytes() const noexcept {
  return view_->stored(view_->fields[position_]).size_bytes;
}

bool Field::has_open_width() const noexcept {
  const detail::ViewField& field = view_->fields[position_];
  return view_->stored(field).info.open_width && view_->keeps_first_axis(field);
}

std::vector<std::string> Field::column_names() const {
  const detail::ViewField& field = view_->fields[position_];
  if (!view_->stored(field).keeps_column_names || !view_->keeps_first_axis(field)) return {};
  detail::Names names = view_->set->read_names(name(), &detail::FieldInfo::column_names);
  // A dataset that is opened as it was before an append may be narrower than its names.
  names.resize(std::min(names.size(), static_cast<std::size_t>(detail::width_of(schema()))));
  return names;
}

std::vector<std::string> Field::category_names() const {
  return view_->set->read_names(name(), &detail::FieldInfo::category_names);
}

}  // namespace spmap
