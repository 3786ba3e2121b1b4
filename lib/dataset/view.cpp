#include "dataset/view.hpp"

#include <numeric>

#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "core/schema.hpp"
#include "core/thread_buffer.hpp"

namespace spmap::detail {
namespace {

void convert_gathered(Tensor& gathered, const TensorFormat& format, SampleNumbers numbers,
                      Tensor& out) {
  if (format.dtype) cast_tensor(gathered, *format.dtype, numbers);
  const bool sparse = gathered.layout == Layout::csr;
  const Layout layout = sparse ? format.layout.value_or(Layout::csr) : gathered.layout;
  if (layout != Layout::dense && !format.axes.empty()) {
    fail(ErrorCode::invalid_argument, "an order of axes applies only to dense output");
  }
  if (layout == gathered.layout && format.axes.empty()) {
    out = std::move(gathered);
  } else if (!sparse) {
    transpose_dense(gathered, format.axes, out);
  } else if (layout == Layout::dense) {
    csr_to_dense(gathered, format.axes, out);
  } else if (layout == Layout::coo) {
    csr_to_coo(gathered, out);
  } else {
    fail(ErrorCode::wrong_type, "a sparse field comes as csr, coo or dense, not as ragged");
  }
}

bool is_stored_format(const FieldSchema& schema, const TensorFormat& format) {
  return format.dtype.value_or(schema.dtype) == schema.dtype && format.axes.empty() &&
         (schema.kind != FieldKind::sparse || format.layout.value_or(Layout::csr) == Layout::csr);
}

}  // namespace

std::shared_ptr<const View> View::of_all(ShardSet::Contents contents) {
  auto view = std::make_shared<View>();
  view->set = std::make_shared<const ShardSet>(std::move(contents));
  view->rows = RowMap::range(0, view->set->samples());
  for (const StoredField& field : view->set->contents().fields) {
    view->fields.push_back({view->fields.size(), field.info.schema});
  }
  return view;
}

bool View::keeps_first_axis(const ViewField& field) const noexcept {
  return width_of(field.schema) == width_of(stored(field).info.schema);
}

std::string View::place(const ViewField& field) const {
  return fmt::format("{}: field {}", set->name(), in_quotes(field.schema.name));
}

std::size_t View::position_of(std::string_view field) const {
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (fields[i].schema.name == field) return i;
  }
  Schema schema;
  for (const ViewField& known : fields) schema.push_back(known.schema);
  fail(ErrorCode::unknown_field, "{}: there is no field {}; the fields are {}", set->name(),
       in_quotes(field), names_text(schema));
}

void View::check_rows(Rows wanted) const {
  check_range(0, 0);
  const auto size = static_cast<std::uint64_t>(rows.size());
  for (const std::int64_t row : wanted) {
    if (static_cast<std::uint64_t>(row) < size) continue;
    fail(ErrorCode::out_of_range, "{}: sample {} is out of range for {} samples", set->name(), row,
         size);
  }
}

void View::check_range(std::int64_t first, std::int64_t last) const {
  if (!set->contents().has_sample_axis) {
    fail(ErrorCode::wrong_type,
         "{}: it is one tensor of rank 1, which has no sample axis; load it whole", set->name());
  }
  if (first < 0 || first > last || last > rows.size()) {
    fail(ErrorCode::out_of_range, "{}: samples {} to {} are out of range for {} samples",
         set->name(), first, last, rows.size());
  }
}

LocatedRows::LocatedRows(const View& view, Rows rows) : view_(view), rows_(rows) {
  thread_local std::vector<SampleRef> samples;
  samples_ = room_in(samples, rows.size());
  if (view.has_all_rows()) return;
  thread_local std::vector<std::int64_t> translated;
  view.rows.translate(rows, room_in(translated, rows.size()));
  rows_ = Rows(translated).first(rows.size());
}

SampleRefs LocatedRows::samples_of(const ViewField& field) const {
  view_.set->locate(field.stored, rows_, samples_);
  return {samples_, rows_.size()};
}

void LocatedRows::gather(const ViewField& field, const TensorFormat& format, Tensor& out) const {
  const SampleRefs samples = samples_of(field);
  const auto gather_into = [&](Tensor& tensor) {
    view_.set->cold_watch(field.stored).gather(samples, [&] {
      gather_samples(samples, field.schema, view_.stored(field).info.index_dtype, numbers(),
                     tensor);
    });
  };
  if (is_stored_format(field.schema, format)) return gather_into(out);
  if (field.schema.content != Content::numbers &&
      format.dtype.value_or(DType::uint8) != DType::uint8) {
    fail(ErrorCode::wrong_type, "{}: strings cannot be cast to {}", view_.place(field),
         name_of(*format.dtype));
  }
  Tensor gathered;
  gather_into(gathered);
  try {
    convert_gathered(gathered, format, numbers(), out);
  } catch (const Error& error) {
    fail_within(view_.place(field), error);
  }
}

std::vector<std::int64_t> row_range(std::int64_t first, std::int64_t last) {
  std::vector<std::int64_t> rows(static_cast<std::size_t>(last - first));
  std::iota(rows.begin(), rows.end(), first);
  return rows;
}

}  // namespace spmap::detail
