#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "dataset/scan.hpp"
#include "dataset/stored_names.hpp"
#include "read/check_file.hpp"
#include "read/mapped_field.hpp"

namespace spmap {
namespace detail {
namespace {

void verify_mapped_field(const View& view, const ViewField& field) {
  const std::unique_ptr<FileReader> file = view.set->contents().shards[0]->reader().afresh();
  CheckProgress progress{0, view.stored(field).size_bytes};
  const std::vector<Damage> damage =
      check_samples(*file, *file->metadata().find(field.schema.name), 0, progress);
  if (!damage.empty()) throw Error(ErrorCode::corrupt, damage.front().message);
}

Tensor without_sample_axis(const Tensor& row) {
  return Tensor::coo({row.shape[1]}, cast(row.indices, DType::int64), row.values);
}

}  // namespace
}  // namespace detail

Field::Field(std::shared_ptr<const detail::View> view, std::size_t position)
    : view_(std::move(view)), position_(position) {}

const FieldSchema& Field::schema() const noexcept { return view_->fields[position_].schema; }

Shape Field::shape() const {
  if (!view_->set->contents().has_sample_axis) return schema().sample_shape;
  return detail::with_sample_axis(view_->rows.size(), schema().sample_shape);
}

std::int64_t Field::nnz() const {
  return detail::count_field_values(*view_, view_->fields[position_]);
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
  detail::Names names = detail::read_stored_names(view_->set->contents().origins, name(),
                                                  &detail::FieldInfo::column_names);
  // A dataset that is opened as it was before an append may be narrower than its names.
  names.resize(std::min(names.size(), static_cast<std::size_t>(detail::width_of(schema()))));
  return names;
}

std::vector<std::string> Field::category_names() const {
  return detail::read_stored_names(view_->set->contents().origins, name(),
                                   &detail::FieldInfo::category_names);
}

void Field::gather(Rows rows, Tensor& out, const TensorFormat& format) const {
  view_->check_rows(rows);
  detail::LocatedRows(*view_, rows).gather(view_->fields[position_], format, out);
}

Tensor Field::gather(Rows rows, const TensorFormat& format) const {
  Tensor out;
  gather(rows, out, format);
  return out;
}

bool Field::is_mappable() const noexcept {
  const auto& shards = view_->set->contents().shards;
  if (shards.size() != 1 || !view_->has_all_rows() || encoding() != Encoding::plain) return false;
  try {
    return shards[0]->reader().source().data() != nullptr;
  } catch (const std::exception&) {
    return false;  // The read that follows reports it.
  }
}

Tensor Field::load(std::optional<bool> verify) const {
  const detail::ViewField& field = view_->fields[position_];
  const bool has_sample_axis = view_->set->contents().has_sample_axis;
  Tensor whole;
  if (is_mappable()) {
    // Without a sample axis the coordinates are copied, and what is copied is verified.
    if (verify.value_or(!has_sample_axis)) detail::verify_mapped_field(*view_, field);
    whole = detail::map_whole_field(view_->set->reader(field.stored, 0), field.schema,
                                    view_->rows.size(), view_->set);
  } else {
    whole = detail::copy_field(*view_, field);
  }
  return has_sample_axis ? whole : detail::without_sample_axis(whole);
}

Tensor Field::view(std::int64_t first, std::int64_t last) const {
  view_->check_range(first, last);
  if (!is_mappable()) return gather(detail::row_range(first, last));
  const detail::ViewField& field = view_->fields[position_];
  return detail::map_sample_range(view_->set->reader(field.stored, 0), field.schema, first, last,
                                  view_->set);
}

Tensor Field::view(std::int64_t row) const {
  view_->check_rows({&row, 1});
  return view(row, row + 1);
}

Tensor Field::sum() const { return detail::sum_field(*view_, view_->fields[position_]); }

Field Field::reshape(Shape sample_shape) const {
  return detail::ViewAccess::dataset(view_).reshape(name(), std::move(sample_shape))[name()];
}

}  // namespace spmap
