// Dataset and Field: what they say of themselves, and gather(), with which the way of a batch
// begins.

#include "spmap/dataset.hpp"

#include <algorithm>

#include "core/schema.hpp"
#include "dataset/storage.hpp"
#include "dataset/view.hpp"

namespace spmap {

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

std::vector<ShardInfo> detail::side_files_of(const Dataset& data) {
  std::vector<ShardInfo> all;
  for (const auto& origin : ViewAccess::view(data).set->contents().origins) {
    for (const ShardEntry& file : origin->head->metadata().side_files()) {
      all.push_back({origin->name / file.name, file.samples, file.size_bytes});
    }
  }
  return all;
}

std::vector<std::string_view> detail::required_features_of(const Dataset& data) {
  std::vector<std::string_view> all;
  for (const auto& origin : ViewAccess::view(data).set->contents().origins) {
    for (const std::string_view feature : required_features(origin->head->metadata())) {
      if (std::ranges::count(all, feature) == 0) all.push_back(feature);
    }
  }
  return all;
}

std::vector<detail::OriginInfo> detail::origins_of(const Dataset& data) {
  std::vector<OriginInfo> all;
  for (const auto& origin : ViewAccess::view(data).set->contents().origins) {
    const Metadata& metadata = origin->head->metadata();
    const Digest digest =
        metadata.is_manifest ? metadata.dataset_digest() : origin->head->header().digest;
    all.push_back({origin->name, digest.hex()});
  }
  return all;
}

std::vector<std::int64_t> Dataset::source_samples() const {
  view_->check_has_samples();
  std::vector<std::int64_t> rows = detail::row_range(0, size());
  view_->rows.translate(rows, rows.data());
  return rows;
}

Field::Field(std::shared_ptr<const detail::View> view, std::size_t position)
    : view_(std::move(view)), position_(position) {}

const FieldSchema& Field::schema() const noexcept { return view_->fields[position_].schema; }

Shape Field::shape() const {
  if (!view_->set->has_sample_axis()) return schema().sample_shape;
  return detail::with_sample_axis(view_->rows.size(), schema().sample_shape);
}

Encoding Field::encoding() const noexcept {
  for (const detail::FieldPart& part : view_->fields[position_].parts) {
    if (part.set && part.stored().info.encoding == Encoding::packed) return Encoding::packed;
  }
  return Encoding::plain;
}

DType Field::index_dtype() const noexcept { return view_->fields[position_].index_dtype; }

std::uint64_t Field::size_bytes() const noexcept {
  std::uint64_t size_bytes = 0;
  for (const detail::FieldPart& part : view_->fields[position_].parts) {
    if (part.set) size_bytes += part.stored().size_bytes;
  }
  return size_bytes;
}

bool Field::has_open_width() const noexcept { return view_->fields[position_].has_open_width(); }

std::vector<std::string> Field::column_names() const {
  const detail::ViewField& field = view_->fields[position_];
  if (!field.keeps_first_axis()) return {};
  detail::Names names = field.labels.columns.read(name(), "column");
  // A dataset that is opened as it was before an append may be narrower than its names.
  names.resize(std::min(names.size(), static_cast<std::size_t>(detail::width_of(schema()))));
  return names;
}

std::vector<std::string> Field::category_names() const {
  return view_->fields[position_].labels.categories.read(name(), "category");
}

}  // namespace spmap
