// The format .npy, and what .npz shares with it: a dense array becomes the tensor, and arrays with
// a row for each sample become the other fields.

#include <algorithm>
#include <utility>
#include <vector>

#include "convert/binary/npy.hpp"

namespace spmap::detail {
namespace {

void import_dense_rows(NpyArray& array, ArraySink& sink, std::int64_t row_bytes) {
  Shape shape = array.header().shape;
  const std::int64_t row_items = array.header().row_items();
  while (array.remaining() > 0) {
    shape[0] = std::min(array.remaining() / row_items, sink.batch_samples(row_bytes));
    sink.extend(Tensor::dense(shape, array.read(shape[0] * row_items)));
  }
}

void import_dense_entries(NpyArray& array, ArraySink& sink) {
  while (array.remaining() > 0) {
    const Tensor entries = read_nonzeros(array, std::min(array.remaining(), sink.batch_entries()));
    sink.add_entries(entries.indices, entries.values);
  }
}

void import_npy(const ImportJob& job) {
  ArraySink sink(job);
  import_dense_array(NpyArray(job.input.open()), sink);
}

Evidence detect_npy(const Input& /*input*/, std::string_view head) {
  return certain_if(head.starts_with(kNpyMagic));
}

}  // namespace

void ArraySink::add_field(const std::string& name, NpyArray array,
                          std::vector<std::string> category_names) {
  const NpyHeader& header = array.header();
  FieldSchema schema{.name = name,
                     .kind = FieldKind::dense,
                     .dtype = DType::int32,
                     .sample_shape = Shape(header.shape.begin() + 1, header.shape.end())};
  if (header.holds_strings() && name != kLabelField) {
    schema = string_field(name,
                          header.kind == NpyKind::unicode_strings ? Content::utf8 : Content::bytes);
  } else if (!header.holds_strings() && category_names.empty()) {
    schema.dtype = array.dtype();
  }
  require_in_memory(job_.options, header.row_items(), header.item_bytes, array.place(), "one row");
  const std::size_t overhead_bytes = header.holds_strings() ? sizeof(std::string) : 0;
  field_bytes_ +=
      header.row_items() * static_cast<std::int64_t>(header.item_bytes + overhead_bytes);
  array.use_c_order(job_.input.target());
  fields_.push_back({std::move(schema), std::move(array), std::move(category_names)});
}

void ArraySink::begin(ImportPlan plan) {
  pending_samples_ = plan.samples.value_or(0);
  for (const Field& field : fields_) plan.schema.push_back(field.schema);
  job_.sink.begin(std::move(plan));
  if (!column_names_.empty()) job_.sink.set_column_names(std::move(column_names_));
  for (const Field& field : fields_) {
    if (field.category_names.empty()) continue;
    job_.sink.set_category_names(field.schema.name, field.category_names);
  }
  for (const auto& annotate : annotators_) annotate();
}

std::int64_t ArraySink::batch_samples(std::int64_t sample_bytes) const {
  return items_within(job_.sink.batch_bytes(), sample_bytes + field_bytes_);
}

std::int64_t ArraySink::batch_entries() const {
  constexpr std::size_t kTypicalEntryBytes = 32;
  return items_within(job_.sink.batch_bytes(), kTypicalEntryBytes);
}

void ArraySink::extend(Tensor samples) {
  const std::int64_t count = samples.samples();
  extend_with_fields({{std::string(kTensorField), std::move(samples)}}, count);
}

void ArraySink::add_entries(const Array& coordinates, const Array& values) {
  if (!values.empty()) job_.sink.add_entries(coordinates, values);
}

void ArraySink::finish() {
  while (!fields_.empty() && pending_samples_ > 0) {
    extend_with_fields({}, std::min(pending_samples_, batch_samples(0)));
  }
}

void ArraySink::extend_with_fields(Batch batch, std::int64_t samples) {
  for (Field& field : fields_) {
    batch.fields.emplace_back(field.schema.name, read_samples(field, samples));
  }
  label_codes_.tell(job_.sink);
  job_.sink.extend(batch);
  pending_samples_ -= samples;
}

Tensor ArraySink::read_samples(Field& field, std::int64_t samples) {
  if (field.schema.kind == FieldKind::ragged) {
    return Tensor::strings(field.array.read_strings(samples));
  }
  Shape shape = field.array.header().shape;
  shape[0] = samples;
  const std::int64_t items = samples * field.array.header().row_items();
  if (!field.array.header().holds_strings()) {
    return Tensor::dense(shape, cast(field.array.read(items), field.schema.dtype));
  }
  std::vector<std::int32_t> codes;
  for (const std::string& label : field.array.read_strings(items)) {
    codes.push_back(label_codes_.code_of(label, field.array.place()));
  }
  return Tensor::dense(shape, std::move(codes));
}

Tensor read_nonzeros(NpyArray& array, std::int64_t count) {
  Shape shape = array.header().shape;
  if (shape.size() == 1) shape.insert(shape.begin(), 1);
  const std::int64_t first = array.position();
  const Tensor row =
      to_format(Tensor::dense({1, count}, array.read(count)), {.layout = Layout::csr});
  const Array places = cast(row.indices, DType::int64);

  const std::size_t rank = shape.size();
  std::vector<std::int64_t> coordinates(places.size() * rank);
  std::int64_t* entry = coordinates.data();
  for (const std::int64_t place : places.as<std::int64_t>()) {
    std::int64_t rest = first + place;
    for (std::size_t step = 0; step < rank; ++step) {
      const std::size_t axis = array.header().fortran_order ? step : rank - 1 - step;
      entry[axis] = rest % shape[axis];
      rest /= shape[axis];
    }
    entry += rank;
  }
  return Tensor::coo(shape, std::move(coordinates), row.values);
}

void import_dense_array(NpyArray array, ArraySink& sink) {
  const NpyHeader& header = array.header();
  ImportPlan plan = plan_for_tensor(header.shape, array.dtype(), array.place());
  const std::size_t row_bytes = header.row_items() * header.item_bytes;
  // Entries need no whole row in memory, and no loop over rows that hold nothing.
  const bool by_entries = header.fortran_order || header.shape.size() == 1 || row_bytes == 0 ||
                          row_bytes > sink.job().sink.batch_bytes();
  plan.unordered = by_entries;
  sink.begin(std::move(plan));
  if (by_entries) {
    import_dense_entries(array, sink);
  } else {
    import_dense_rows(array, sink, static_cast<std::int64_t>(row_bytes));
  }
  sink.finish();
}

Format npy_format() { return {.name = "npy", .detect = detect_npy, .import = import_npy}; }

}  // namespace spmap::detail
